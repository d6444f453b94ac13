from tuner.cli import flags
from tuner.cli.console import print_json, print_table


def command(json: flags.Json = False) -> None:
    """List the built-in kernels. Needs no GPU."""
    from tuner import shipped
    from tuner.problem.document import read_spec

    kernels = []
    for name, path in shipped.built_in_kernels().items():
        spec, _ = read_spec(path)
        kernels.append(
            {
                "name": name,
                "language": spec.kernel.language,
                "workloads": len(spec.workloads),
                "baseline": spec.baseline and spec.baseline.rpartition(":")[2],
                "summary": shipped.summary_of(path),
                "spec": str(path),
            }
        )
    if json:
        print_json(kernels)
        return
    columns = ["name", "language", "workloads", "baseline", "summary"]
    print_table(columns, [[kernel[column] for column in columns] for kernel in kernels])
    print(f"\nTune one with `tuner optimize NAME`, or copy its folder from {shipped.ROOT / 'kernels'}.")
