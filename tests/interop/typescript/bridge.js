// The official TypeScript SDK, worked by a test: a JSON line in is a command, and one out its end.

import { createInterface } from "node:readline";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const NAME = "TypeScript App";
// The test reads the code from the redirect, so nothing listens here.
const BACK = "http://127.0.0.1:1/back";
const TIMEOUT_MS = 100_000;

const kept = {};
const authProvider = {
  redirectUrl: BACK,
  clientMetadata: {
    client_name: NAME,
    redirect_uris: [BACK],
    grant_types: ["authorization_code", "refresh_token"],
    response_types: ["code"],
    token_endpoint_auth_method: "none",
  },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  redirectToAuthorization: (url) => void (kept.link = url.href),
  invalidateCredentials: () => void delete kept.tokens,
};

let client, signingIn;
const underWay = new Map();

async function connect(transport) {
  client = new Client({ name: NAME, version: "1" });
  await client.connect(transport);
}

const commands = {
  stdio: (parameters) => connect(new StdioClientTransport(parameters)),

  http({ url, token }) {
    const requestInit = { headers: { Authorization: `Bearer ${token}` } };
    return connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  },

  async beginSignIn({ url }) {
    signingIn = new StreamableHTTPClientTransport(new URL(url), { authProvider });
    await connect(signingIn).catch((error) => {
      if (!(error instanceof UnauthorizedError)) throw error;
    });
    return kept.link;
  },

  async finishSignIn({ url, code }) {
    await signingIn.finishAuth(code);
    await connect(new StreamableHTTPClientTransport(new URL(url), { authProvider }));
  },

  instructions: () => client.getInstructions(),
  tools: async () => (await client.listTools()).tools,

  call(parameters, id) {
    const controller = new AbortController();
    underWay.set(id, controller);
    const options = { signal: controller.signal, timeout: TIMEOUT_MS };
    return client.callTool(parameters, undefined, options).finally(() => underWay.delete(id));
  },

  abort: ({ id }) => underWay.get(id).abort(),
};

async function obey(line) {
  const { id, command, parameters } = JSON.parse(line);
  try {
    console.log(JSON.stringify({ id, value: await commands[command](parameters, id) }));
  } catch (error) {
    console.log(JSON.stringify({ id, error: String(error) }));
  }
}

for await (const line of createInterface({ input: process.stdin })) obey(line);
await client?.close();
