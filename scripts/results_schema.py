"""Prints the JSON Schema of `results.json`. Usage: python -m scripts.results_schema > docs/results.schema.json"""

import json

import msgspec

from dshsim.results.model import FORMAT_VERSION, Results


def build_json_schema() -> dict[str, object]:
    schema = msgspec.json.schema(Results)
    results_schema = schema["$defs"]["Results"]
    results_schema["properties"]["format"] = {"const": FORMAT_VERSION}
    results_schema["required"] = ["format", *results_schema["required"]]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "dshsim's results.json", **schema}


if __name__ == "__main__":
    print(json.dumps(build_json_schema(), indent=2))
