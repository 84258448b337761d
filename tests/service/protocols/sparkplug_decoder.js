// Eclipse Tahu's codec as an independent one: a JSON array of hex payloads in, the payloads out.
const { readFileSync } = require("node:fs");
const codec = require("sparkplug-payload").get("spBv1.0");

if (process.argv[2] === "rebirth") {
  const metrics = [{ name: "Node Control/Rebirth", type: "Boolean", value: true }];
  process.stdout.write(codec.encodePayload({ timestamp: Date.now(), metrics }));
} else {
  const payloads = JSON.parse(readFileSync(0)).map((hex) =>
    codec.decodePayload(Buffer.from(hex, "hex")),
  );
  const convertLong = (_, value) => (value?.toNumber ? value.toNumber() : value);
  process.stdout.write(JSON.stringify(payloads, convertLong));
}
