import { authorisation } from "./token.js";

const requestInterceptor = (request) => ({ ...request, headers: { ...request.headers, ...authorisation() } });

SwaggerUIBundle({ url: "/openapi.json", dom_id: "#docs", validatorUrl: null, requestInterceptor });
