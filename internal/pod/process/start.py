# Types are in comments, because an image may have Python 2.
if False:
    from types import CodeType, TracebackType  # noqa: F401


def start():  # type: () -> CodeType
    import os
    import sys

    del sys.argv[0]
    scope = globals()
    del scope["start"]
    if sys.path[0] == os.path.dirname(os.path.realpath(scope["__file__"])):
        sys.path[0] = os.getcwd()
    scope["__file__"] = script = sys.argv[0]
    with open(script, "rb") as file:
        source = file.read()
    hook = sys.excepthook

    def report(kind, error, trace):  # type: (type[BaseException], BaseException, TracebackType | None) -> None
        while trace and trace.tb_frame.f_code.co_filename != script:
            trace = trace.tb_next
        error.__traceback__ = trace
        hook(kind, error, trace)

    sys.excepthook = report
    return compile(source, script, "exec")


exec(start())
