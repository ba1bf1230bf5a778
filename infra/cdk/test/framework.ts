// Usage: node framework.js FOLDER HANDLER < EVENT. Calls a Node.js function once, as Lambda would.
import * as fs from 'node:fs';
import * as https from 'node:https';
import * as net from 'node:net';
import * as path from 'node:path';

type Handler = (event: object) => Promise<void>;

const [folder, handler] = process.argv.slice(2) as [string, string];
const [file, name] = handler.split('.') as [string, string];
const event = JSON.parse(fs.readFileSync(0, 'utf8')) as { ResponseURL: string };

// The Provider framework answers by TLS on port 443, whatever the URL says. The stand-in has neither.
const { hostname, port } = new URL(event.ResponseURL);
https.globalAgent.createConnection = () => net.connect(Number(port), hostname);

const exported = require(path.join(folder, file)) as Record<string, Handler>;
void exported[name]!(event).then(() => process.exit());
