const Module = require("module"), fs = require("fs"), { pathToFileURL } = require("url");
// Children that the script forks start with the same flags.
const flag = process.execArgv.indexOf("--require");
if (flag >= 0) process.execArgv.splice(flag, 2);

if (require("worker_threads").isMainThread) {
  const script = fs.realpathSync(process.argv[1]), here = new Module("");
  here.filename = process.cwd() + "/script";
  here.paths = Module._nodeModulePaths(process.cwd());
  const resolveFilename = Module._resolveFilename;
  Module._resolveFilename = function (request, parent, ...rest) {
    return resolveFilename.call(this, request, parent && parent.filename === script ? here : parent, ...rest);
  };

  const [from, to] = [script, here.filename].map((path) => JSON.stringify(pathToFileURL(path).href));
  const resolve = `(name, context, next) => next(name, context.parentURL === ${from} ? { ...context, parentURL: ${to} } : context)`;
  // The older way costs a thread, so it is for scripts that import.
  if (Module.registerHooks) Module.registerHooks({ resolve: eval(resolve) });
  else if (Module.register && /\b(import|export)\b/.test(fs.readFileSync(script, "utf8")))
    Module.register("data:text/javascript," + encodeURIComponent("export const resolve = " + resolve));
}
