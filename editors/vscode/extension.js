// Starts `typedflow lsp` with the project's interpreter. All else is the server's work.
const { execFile } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

// -P keeps the project's own modules from being imported in place of installed ones.
const SERVER = ["-P", "-m", "typedflow", "lsp"];
const HAS_MODULE = "import importlib.util, sys; sys.exit(importlib.util.find_spec(sys.argv[1]) is None)";

let client;
let starting = Promise.resolve();

async function interpreter(environments) {
  const folder = vscode.workspace.workspaceFolders?.[0]?.uri;
  const root = folder?.fsPath ?? "";
  const stated = vscode.workspace.getConfiguration("typedflow", folder).get("python");
  if (stated) {
    return /[\\/]/.test(stated) ? path.resolve(root, stated) : stated;
  }
  const chosen = await environments?.resolveEnvironment(environments.getActiveEnvironmentPath(folder));
  const isWindows = process.platform === "win32";
  const own = path.join(root, ".venv", isWindows ? "Scripts/python.exe" : "bin/python");
  return chosen?.executable.uri?.fsPath ?? (fs.existsSync(own) ? own : isWindows ? "python" : "python3");
}

function has(python, module) {
  return new Promise((resolve) => execFile(python, ["-P", "-c", HAS_MODULE, module], (error) => resolve(!error)));
}

async function start(environments, log, watcher) {
  await deactivate();
  const python = await interpreter(environments);
  // Most Python projects do without typedflow, and should not be asked about it.
  if (!(await has(python, "typedflow"))) {
    log.appendLine(`${python} has no typedflow. Select another interpreter, or set "typedflow.python".`);
  } else if (!(await has(python, "pygls"))) {
    vscode.window.showWarningMessage('typedflow needs its "lsp" extra. In its checkout, run: pip install ".[lsp]"');
  } else {
    const documentSelector = ["python", "yaml"].map((language) => ({ scheme: "file", language }));
    const options = { documentSelector, outputChannel: log, synchronize: { fileEvents: watcher } };
    client = new LanguageClient("typedflow", "typedflow", { command: python, args: SERVER }, options);
    await client.start();
  }
}

async function activate(context) {
  const log = vscode.window.createOutputChannel("typedflow");
  const watcher = vscode.workspace.createFileSystemWatcher("**/*.{py,pyi,yaml,yml,toml,ini,cfg}");
  const environments = (await vscode.extensions.getExtension("ms-python.python")?.activate())?.environments;
  const restart = () => {
    starting = starting.then(() => start(environments, log, watcher)).catch((error) => log.appendLine(`${error}`));
    return starting;
  };
  context.subscriptions.push(
    log,
    watcher,
    vscode.commands.registerCommand("typedflow.restart", restart),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("typedflow") && restart()),
    ...(environments ? [environments.onDidChangeActiveEnvironmentPath(restart)] : []),
  );
  await restart();
}

async function deactivate() {
  const running = client;
  client = undefined;
  if (running?.isRunning()) {
    await running.stop();
  }
}

module.exports = { activate, deactivate };
