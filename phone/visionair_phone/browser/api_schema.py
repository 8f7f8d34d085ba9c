"""In place of `fastapi.openapi.models`, whose classes take a fifth of the start to build.

FastAPI imports these names, but uses them only to describe an API, which the app never does.
"""

APIKey = APIKeyIn = Example = HTTPBase = HTTPBearer = dict
OAuth2 = OAuthFlows = OpenAPI = OpenIdConnect = SecurityBase = dict
