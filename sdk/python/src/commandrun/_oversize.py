"""Runs the commands of frameworks, which know no limit to their size."""

import secrets
import shlex
from typing import Unpack

from ._options import Command, RunOptions, why_too_large
from ._result import Result
from ._workspace import AsyncWorkspace


async def run_any_size(workspace: AsyncWorkspace, command: Command, **options: Unpack[RunOptions]) -> Result:
    """Put a command that no run can hold into a file, which removes itself."""
    if not why_too_large(command, options.get("env")):
        return await workspace.run(command, **options)
    path = f"/tmp/.commandrun-{secrets.token_hex(8)}"
    exports = "".join(f"export {shlex.quote(f'{name}={value}')}; " for name, value in (options.pop("env", None) or {}).items())
    body = command if isinstance(command, str) else "exec " + shlex.join(map(str, command))
    await workspace.files.as_user(options.get("run_as")).write(path, f"/bin/rm -f {path}; {exports}{body}", mode=0o600)
    # A script gets the same shell as it would have had.
    return await workspace.run(f". {path}" if isinstance(command, str) else ["/bin/sh", path], **options)
