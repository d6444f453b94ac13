from tuner.cli import flags
from tuner.cli.console import print_json, print_table


def command(json: flags.Json = False) -> None:
    """List the built-in kernels. Needs no GPU."""
    from tuner.backends.registry import load_kernel
    from tuner.problem.spec.workloads import resolve_workloads
    from tuner.system import shipped

    kernels = []
    for name, path in shipped.built_in_kernels().items():
        kernel = load_kernel(name)
        kernels.append(
            {
                "name": name,
                "language": kernel.spec.kernel.language,
                "workloads": len(resolve_workloads(kernel)),
                "baseline": kernel.baseline and kernel.baseline.name,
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
