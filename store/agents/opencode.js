// Written by `aimem install`, and removed by `aimem uninstall`.
import { spawn } from "node:child_process";

const [PROGRAM, ...ARGUMENTS] = ["aimem", "hook", "opencode"];
const EDITORS = ["write", "edit", "multiedit", "apply_patch"];

// Gives what aimem has to tell the model. It never rejects: OpenCode works without aimem.
function runHook(payload) {
  return new Promise((resolve) => {
    const child = spawn(PROGRAM, ARGUMENTS, {
      stdio: ["pipe", "pipe", "ignore"],
      detached: process.platform !== "win32", // The last capture outlives OpenCode.
      windowsHide: true,
    });
    const chunks = [];
    child.on("error", () => resolve(""));
    child.on("close", () => resolve(Buffer.concat(chunks).toString().trim()));
    child.stdout.on("data", (chunk) => chunks.push(chunk));
    child.stdin.on("error", () => {});
    child.stdin.end(JSON.stringify(payload));
  }).catch(() => "");
}

export const Aimem = async ({ directory }) => {
  const fresh = new Set();
  const parents = new Map(); // A subagent's work counts as its parent's.
  const briefs = new Map();
  const lastMessages = new Map();

  const send = (event, session, fields) =>
    runHook({
      hook_event_name: event,
      session_id: parents.get(session) ?? session,
      cwd: directory,
      ...fields,
    });

  const briefFor = (session) => {
    if (!briefs.has(session)) {
      briefs.set(session, send(fresh.delete(session) ? "start" : "resume", session));
    }
    return briefs.get(session);
  };

  return {
    event: async ({ event: { type, properties } }) => {
      const session = properties?.sessionID ?? properties?.info?.id;
      if (type === "session.created") {
        if (properties.info.parentID) parents.set(session, properties.info.parentID);
        else fresh.add(session);
      } else if (type === "session.compacted") {
        briefs.delete(session);
      } else if (type === "session.idle" && lastMessages.has(session)) {
        send("message", session, { text: lastMessages.get(session) });
        lastMessages.delete(session);
      }
    },

    "chat.message": async ({ sessionID }, { parts }) => {
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      if (parents.has(sessionID) || !typed.length) return;
      await briefFor(sessionID); // First, so that no match repeats it.
      const prompt = typed.map((part) => part.text).join("\n");
      const text = await send("prompt", sessionID, { text: prompt });
      // A part of the message, as a change to the system prompt would spoil the model's cache.
      if (text) parts.push({ ...typed[0], id: `${parts.at(-1).id}a`, text, synthetic: true });
    },

    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      const brief = sessionID && !parents.has(sessionID) && (await briefFor(sessionID));
      if (brief) system[0] = `${system[0] ?? ""}\n\n${brief}`;
    },

    "experimental.text.complete": async ({ sessionID }, { text }) => {
      if (!parents.has(sessionID)) lastMessages.set(sessionID, text);
    },

    "shell.env": async ({ sessionID }, { env }) => {
      if (sessionID) env.OPENCODE_SESSION_ID = parents.get(sessionID) ?? sessionID;
    },

    "tool.execute.after": async ({ tool, sessionID, args }, result) => {
      if (tool === "bash") {
        const code = result.metadata?.exit;
        const fields = { command: args.command, exit_code: code, text: code ? result.output : "" };
        const answer = send("command", sessionID, fields);
        const lesson = code && (await answer); // Only a failure is worth waiting for.
        if (lesson) result.output += `\n\n${lesson}`;
      } else if (tool === "read" || EDITORS.includes(tool)) {
        const patched = result.metadata?.files?.map((file) => file.filePath) ?? [];
        const subagent = parents.has(sessionID) ? sessionID : "";
        const fields = { files: [args.filePath, ...patched], heard: true, subagent };
        const notes = await send(tool === "read" ? "read" : "edit", sessionID, fields);
        if (notes) result.output += `\n\n${notes}`;
      }
    },
  };
};
