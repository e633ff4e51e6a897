// Makes Gemini CLI load one more extension: the folder that HYDRAD_GEMINI_EXTENSION names.
//
// The client lists ~/.gemini/extensions, and joins each name to that path. This script adds a name
// that leads to our folder. Nothing changes on disk, and every other file call is left alone.
//
// Every Node program in a run loads this file, so it keeps to syntax that old releases can parse.
"use strict";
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

function addExtension(ours) {
  const existsSync = fs.existsSync;
  const readdir = fs.promises.readdir;
  fs.existsSync = (file) => isExtensionsFolder(file) || existsSync(file);
  fs.promises.readdir = async (folder, options) => {
    if (options || !isExtensionsFolder(folder)) return readdir(folder, options);
    const theirs = existsSync(folder) ? await readdir(folder) : [];
    return [...theirs, path.relative(folder, ours)];
  };
  require("module").syncBuiltinESMExports();
}

const extension = process.env.HYDRAD_GEMINI_EXTENSION;
if (extension && isGeminiCli()) addExtension(extension);
