// Starts `mdpc lsp` for .mdp files.
const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = (context) => {
  const settings = workspace.getConfiguration("mdpc");
  const dataFiles = workspace.createFileSystemWatcher("**/*.{csv,tsv,npy}");
  context.subscriptions.push(dataFiles);
  client = new LanguageClient(
    "mdpc",
    { command: settings.get("path"), args: ["lsp", "--time-limit", `${settings.get("timeLimit")}`] },
    { documentSelector: [{ language: "mdp" }], synchronize: { fileEvents: dataFiles } },
  );
  return client.start();
};

exports.deactivate = () => client?.stop();
