// The one call that the helper makes to the daemon.

import grpc from "@grpc/grpc-js";
import protobuf from "protobufjs/light.js";
import { warnOnce } from "./warning.js";

const USUAL_ADDRESS = "unix:/run/renderprof/labels/api.sock";
const METHOD = "/renderprof.v1.ProfilerService/SetLabels";
const DEADLINE_MS = 5000;
const CHANNEL_OPTIONS = { "grpc.enable_http_proxy": 0, "grpc.max_reconnect_backoff_ms": 1000 };
const PASSING = [grpc.status.UNAVAILABLE, grpc.status.DEADLINE_EXCEEDED, grpc.status.RESOURCE_EXHAUSTED];

const SetLabelsRequest = new protobuf.Type("SetLabelsRequest")
  .add(new protobuf.Field("pid", 1, "uint32"))
  .add(new protobuf.MapField("labels", 2, "string", "string"))
  .add(new protobuf.Field("fromStart", 3, "bool"))
  .add(new protobuf.Field("withoutWaiting", 4, "bool"));

/** @typedef {{ pid: number, labels: Record<string, string>, fromStart?: boolean, withoutWaiting?: boolean }} Request */

/** @param {Request} request */
const encode = (request) => Buffer.from(SetLabelsRequest.encode(request).finish());

/** @type {grpc.Client | undefined} */
let client;

/**
 * @param {Request} request
 * @returns {Promise<"set" | "try again" | "refused">}
 */
export function setLabels(request) {
  const address = process.env.RENDERPROF_SERVER?.trim() || USUAL_ADDRESS;
  // Over TCP the daemon takes a pid for one of its own host.
  if (!address.startsWith("unix:")) {
    warnOnce("address", "jobs get no labels: RENDERPROF_SERVER must be unix:PATH");
    return Promise.resolve("refused");
  }
  const daemon = (client ??= new grpc.Client(address, grpc.credentials.createInsecure(), CHANNEL_OPTIONS));
  return new Promise((resolve) => {
    daemon.makeUnaryRequest(METHOD, encode, String, request, { deadline: Date.now() + DEADLINE_MS }, (error) => {
      if (!error) return resolve("set");
      // A renderer may end at any time.
      if (error.code !== grpc.status.NOT_FOUND) {
        warnOnce(grpc.status[error.code], `a job got no labels from the daemon at ${address}: ${error.details}`);
      }
      resolve(PASSING.includes(error.code) ? "try again" : "refused");
    });
  });
}
