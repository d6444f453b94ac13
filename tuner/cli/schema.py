from tuner.cli.console import print_json


def command() -> None:
    """Print the JSON Schema of a kernel's spec, for editors."""
    from tuner.backends.registry import LANGUAGES
    from tuner.problem.spec.schema import Spec

    schema = Spec.model_json_schema()
    for section in schema["$defs"].values():
        language = section["properties"].get("language")
        if language:
            section["properties"]["language"] = dict(sorted({**language, "enum": list(LANGUAGES)}.items()))
    print_json({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema})
