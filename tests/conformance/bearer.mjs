// The suite has no option for a header, so this adds the test token to each request of its process.
import { subscribe } from "node:diagnostics_channel";

const credentials = "Bearer " + process.env.CONFORMANCE_TOKEN;
subscribe("undici:request:create", (event) => event.request.addHeader("authorization", credentials));
subscribe("http.client.request.created", (event) => event.request.setHeader("authorization", credentials));
