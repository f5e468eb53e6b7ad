"""A client's metadata, from a registration (RFC 7591) or a metadata document."""

import unicodedata
from typing import Any

from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from ..errors import OAuthError


class ClientMetadata(BaseModel):
    """Other metadata is accepted and ignored."""

    client_name: str = Field("Unnamed client", max_length=200)
    redirect_uris: list[str] = Field(min_length=1, max_length=20)
    grant_types: list[str] = Field(["authorization_code", "refresh_token"], max_length=10)
    response_types: list[str] = Field(["code"], max_length=10)
    token_endpoint_auth_method: str = "none"
    jwks: dict[str, Any] | None = None
    jwks_uri: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return {name: value for name, value in data.items() if value is not None} if isinstance(data, dict) else data

    @field_validator("client_name")
    @classmethod
    def _printable(cls, name: str) -> str:
        """Control and direction characters could rearrange the consent page's sentence."""
        letters = (letter for letter in " ".join(name.split()) if not unicodedata.category(letter).startswith("C"))
        return "".join(letters) or "Unnamed client"

    @field_validator("grant_types", "response_types")
    @classmethod
    def _code_flow(cls, values: list[str]) -> list[str]:
        if not {"authorization_code", "code"}.intersection(values):
            raise ValueError("must include the authorization code flow")
        return [value for value in values if value in ("authorization_code", "refresh_token", "code")]


def parse_metadata(body: bytes) -> ClientMetadata:
    try:
        return ClientMetadata.model_validate_json(body)
    except ValidationError as error:
        problem = error.errors()[0]
        field = str(problem["loc"][0]) if problem["loc"] else "The JSON"
        code = "invalid_redirect_uri" if field == "redirect_uris" else "invalid_client_metadata"
        raise OAuthError(code, f"{field}: {problem['msg'].removeprefix('Value error, ')}.") from None
