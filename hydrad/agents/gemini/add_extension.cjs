// Makes Gemini CLI load one more extension: the folder that HYDRAD_GEMINI_EXTENSION names.
//
// The client lists ~/.gemini/extensions, and joins each name to that path. This script adds a name
// that leads to our folder. Nothing changes on disk, and every other file call is left alone.
//
// What starts the client, such as npx, loads this file too. The client's tools do not.
//
// The script also tells our hook of an API error that ends a turn. A headless client writes no row
// for that and fires no hook, but it does save a report of the error.
"use strict";
const childProcess = require("child_process");
const fs = require("fs");
const os = require("os");
const path = require("path");

function isGeminiCli() {
  const script = process.argv[1] || "";
  const files = [process.execPath, script, fs.existsSync(script) ? fs.realpathSync(script) : ""];
  return files.some((file) => /\/gemini(\.js)?$|\/gemini-cli\//.test(file));
}

function isExtensionsFolder(folder) {
  const home = process.env.GEMINI_CLI_HOME || os.homedir();
  return folder === path.join(home, ".gemini", "extensions");
}

// The client's first process starts a second one to do the work, and must pass the option on.
function hideFromTools() {
  if (!process.env.GEMINI_CLI_NO_RELAUNCH) return;
  const ours = / ?--require="[^"]*add_extension\.cjs"/;
  process.env.NODE_OPTIONS = (process.env.NODE_OPTIONS || "").replace(ours, "");
  if (!process.env.NODE_OPTIONS) delete process.env.NODE_OPTIONS;
}

function addExtension(ours) {
  const existsSync = fs.existsSync;
  const readdir = fs.promises.readdir;
  fs.existsSync = (file) => isExtensionsFolder(file) || existsSync(file);
  fs.promises.readdir = async (folder, options) => {
    if (options || !isExtensionsFolder(folder)) return readdir(folder, options);
    hideFromTools();
    const theirs = existsSync(folder) ? await readdir(folder) : [];
    return [...theirs, path.relative(folder, ours)];
  };
}

// The hook is started as the client last started it, with the session's id among its variables.
function reportFailedTurns() {
  const [spawn, writeFile] = [childProcess.spawn, fs.promises.writeFile];
  let hook;
  childProcess.spawn = (...given) => {
    const [program, words, options] = given;
    const isOurs = options?.env?.GEMINI_SESSION_ID && `${words}`.includes("--agent gemini --via run");
    if (isOurs) hook = { program, words, env: options.env };
    return spawn(...given);
  };
  fs.promises.writeFile = (file, content, ...options) => {
    if (hook && typeof file === "string" && /\/gemini-client-error-Turn\.run-[^/]*$/.test(file)) {
      try {
        const { message, stack } = JSON.parse(content).error;
        const input = JSON.stringify({
          hook_event_name: "TurnFailed",
          session_id: hook.env.GEMINI_SESSION_ID,
          error: /^\w*/.exec(stack ?? "")[0],
          error_details: message,
          timestamp: new Date().toISOString(),
        });
        childProcess.spawnSync(hook.program, hook.words, { env: hook.env, input });
      } catch {} // a report in another form must not keep the client from saving it
    }
    return writeFile(file, content, ...options);
  };
}

const extension = process.env.HYDRAD_GEMINI_EXTENSION;
if (extension && isGeminiCli()) {
  addExtension(extension);
  reportFailedTurns();
  require("module").syncBuiltinESMExports();
}
