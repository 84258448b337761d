// node-opcua as an independent client: a JSON command per line in, a JSON response per line out.
const { X509Certificate } = require("node:crypto");
const { readFileSync } = require("node:fs");
const readline = require("node:readline");
// The library logs to standard output, which the responses need.
console.log = console.error;
const ua = require("node-opcua-client");

let client, session, namespace;
const notifications = {};
const toNodeId = (name) => `ns=${namespace};s=${name}`;

function toJson({ value, statusCode, sourceTimestamp }) {
  let content = value.value;
  if (value.dataType === ua.DataType.UInt64) content = content[0] * 2 ** 32 + content[1];
  if (ArrayBuffer.isView(content)) content = Array.from(content);
  const type = ua.DataType[value.dataType];
  return { value: content, type, status: statusCode.name, time: sourceTimestamp };
}

const commands = {
  async connect({ url, policy = "None", user, password, trusted }) {
    await commands.disconnect();
    client = ua.OPCUAClient.create({
      endpointMustExist: false,
      connectionStrategy: { maxRetry: 0 },
      securityMode: ua.MessageSecurityMode[policy === "None" ? "None" : "SignAndEncrypt"],
      securityPolicy: ua.SecurityPolicy[policy],
    });
    if (trusted) {
      await client.clientCertificateManager.initialize();
      await client.clientCertificateManager.trustCertificate(
        new X509Certificate(readFileSync(trusted)).raw,
      );
    }
    await client.connect(url);
    const login = user && { type: ua.UserTokenType.UserName, userName: user, password };
    session = await client.createSession(login);
    namespace = (await session.readNamespaceArray()).indexOf("urn:steelsight");
    return namespace;
  },
  async disconnect() {
    await client?.disconnect();
    client = undefined;
  },
  async read({ names }) {
    const values = await session.read(names.map((name) => ({ nodeId: toNodeId(name) })));
    return Object.fromEntries(names.map((name, index) => [name, toJson(values[index])]));
  },
  async browse({ name }) {
    const { references } = await session.browse(name ? toNodeId(name) : "ObjectsFolder");
    return references.map((reference) => reference.browseName.name);
  },
  async write({ name, type, value }) {
    const status = await session.write({
      nodeId: toNodeId(name),
      attributeId: ua.AttributeIds.Value,
      value: { value: { dataType: ua.DataType[type], value } },
    });
    return status.name;
  },
  async subscribe({ names, dead_band }) {
    const subscription = await session.createSubscription2({
      requestedPublishingInterval: 100,
      publishingEnabled: true,
    });
    const filter =
      dead_band &&
      new ua.DataChangeFilter({
        trigger: ua.DataChangeTrigger.StatusValue,
        deadbandType: ua.DeadbandType.Absolute,
        deadbandValue: dead_band,
      });
    names.forEach((name) => delete notifications[name]);
    const items = ua.ClientMonitoredItemGroup.create(
      subscription,
      names.map((name) => ({ nodeId: toNodeId(name), attributeId: ua.AttributeIds.Value })),
      { queueSize: 10, filter },
      ua.TimestampsToReturn.Both,
    );
    items.on("changed", (_, value, index) => (notifications[names[index]] = toJson(value)));
    await new Promise((resolve) => items.once("initialized", resolve));
  },
  get_notifications: async () => notifications,
};

(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { command, ...options } = JSON.parse(line);
    const response = await commands[command](options).then(
      (result) => ({ result }),
      (error) => ({ error: error.message }),
    );
    process.stdout.write(`${JSON.stringify(response)}\n`);
  }
  process.exit();
})();
