"""Repeat the experiments of Laasmaa (2009) and Boutet de Monvel et al. (2001): `python -m benchmarks.papers`.

Prints the tables of docs/papers.md and draws its figures.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from benchmarks import experiments
from rltv_fiji.report.sections import draw_sections

LAMBDAS = (0, 0.0005, 0.003, 0.008, 0.01, 0.02, 0.03, 0.05, 0.08, 0.2)
TEMPERATURES = 0.00025 * 2.0 ** np.arange(10)
NOISE_LEVELS = (4.3, 6.2, 10.7, 13.8)
WRONG_NA = 0.70


def table(title, header, rows):
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(
            "| " + " | ".join(f"{v:.3g}" if isinstance(v, float) else str(v) for v in row) + " |", flush=True
        )


def panels(*labels):
    figure = Figure(figsize=(3.6 * len(labels), 3.1), layout="constrained")
    row = figure.subplots(1, len(labels), squeeze=False)[0]
    for axes, (x, y) in zip(row, labels, strict=True):
        axes.set(xlabel=x, ylabel=y)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, row


def thesis(folder):
    case = experiments.thesis_case()
    first = np.sum((case.image - case.truth) ** 2, dtype="f8")
    figure, row = panels(
        ("Iteration", "MSE over the image's"), ("Iteration", "I-divergence"), ("Iteration", "τ")
    )
    rows = []
    for weight, colour in zip(LAMBDAS, colormaps["turbo"](np.linspace(0, 1, len(LAMBDAS))), strict=True):
        run = experiments.tv_history(case, weight, 200)
        mse, tau = run["mse"] / first, run["tau"]
        for axes, values in zip(row, (mse, run["divergence"], tau), strict=True):
            axes.semilogy(np.arange(1, 201), values, color=colour, label=f"λ = {weight:g}", linewidth=1.2)
        least = (mse.argmin() + 1, run["divergence"].argmin() + 1)
        rows.append(
            (weight, mse.min(), *least, mse[-1], tau[-1], run["drift"][-1], tau.argmin() + 1, run["peak"][-1])
        )
    header = (
        "λ",
        "least MSE",
        "at",
        "least I-divergence at",
        "MSE at 200",
        "τ at 200",
        "over two steps",
        "least τ at",
        "peak",
    )
    table("RL-TV; MSE over the recorded image's, and the peak over the truth's", header, rows)
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside right", frameon=False)
    figure.savefig(folder / "thesis-curves.png", dpi=80)

    stacks = {"Recorded": case.image}
    for title, weight in (("RL", 0), ("RL-TV, λ = 0.01", 0.01)):
        for _, estimate in experiments.iterates(case.image, case.psf, case.voxel, 200, tv=weight):
            stacks[title] = estimate
    draw_sections(stacks | {"Truth": case.truth}, case.voxel).savefig(folder / "thesis-sections.png", dpi=65)


def dim_cells(folder):
    """The thesis saw τ's minimum on real, dim cells."""
    rows = []
    for snr in (2, 6.2, 13.8):
        case = experiments.biorad_case(snr)
        run = experiments.tv_history(case, 0.01, 400)
        tau, mse = run["tau"], run["mse"]
        rows.append(
            (snr, tau.argmin() + 1, tau.min(), tau[-1], mse.argmin() + 1, mse[tau.argmin()] / mse.min())
        )
    header = ("S/N", "least τ at", "least τ", "τ at 400", "least MSE at", "MSE at least τ over least MSE")
    table("RL-TV at λ = 0.01 on the cell", header, rows)


def denoising(folder):
    levels = (1, 2, 4.3, 6.2, 10.7, 13.8, 29.5, 43.8)
    figure, (axes,) = panels(("S/N", "Gain in S/N"))
    rows = []
    for kind in ("cell", "shapes"):
        gains = [experiments.biorad_case(snr, kind).denoising_gain() for snr in levels]
        axes.plot(levels, gains, ".-", label=kind)
        rows.append((kind, *gains))
    axes.plot((1, 6.2, 29.5), (9.6, 6, 2.9), "ko", label="the paper")
    axes.legend(frameon=False)
    table("Gain in S/N from denoising", ("S/N", *levels), rows)
    figure.savefig(folder / "denoising-gain.png", dpi=80)


def restoration(folder, kind="cell", levels=NOISE_LEVELS):
    qualities, choices = [], []
    for name, psf in (("exact", experiments.biorad_psf()), ("wrong", experiments.biorad_psf(WRONG_NA))):
        figure, row = panels(("Iteration of RL", "Q₂"), ("T", "Q₂ of MAP"), ("T", "χ² per voxel"))
        for index, snr in enumerate(levels):
            case, best = experiments.biorad_case(snr, kind), []
            for denoised, start in enumerate((case.image, case.denoised)):
                rl = experiments.rl_q2(case, start, psf)
                q2, fit = experiments.map_scan(case, start, psf, TEMPERATURES)
                chosen, chosen_q2 = experiments.chi_squared_choice(case, start, psf)
                best += [round(100 * rl.max()), round(100 * q2.max())]
                found = (TEMPERATURES[q2.argmax()], best[-1], chosen, round(100 * chosen_q2))
                choices.append((name, snr, "yes" if denoised else "no", *found))
                style = {"color": f"C{index}", "linestyle": "-" if denoised else "--"}
                row[0].semilogx(
                    np.arange(1, len(rl) + 1), rl, label=f"S/N {snr}" + ", denoised" * denoised, **style
                )
                row[1].semilogx(TEMPERATURES, q2, **style)
                row[2].semilogx(TEMPERATURES, fit, **style)
            qualities.append((name, snr, *best))
        for axes, limits in zip(row, ((-0.1, 0.7), (-0.1, 0.7), (0.9, 1.3)), strict=True):
            axes.set_ylim(limits)
        figure.legend(*row[0].get_legend_handles_labels(), loc="outside right", frameon=False)
        if kind == "cell":
            figure.savefig(folder / f"map-{name}-psf.png", dpi=80)
    table(f"Best Q₂ (%), {kind}", ("PSF", "S/N", "RL", "MAP", "denoising + RL", "denoising + MAP"), qualities)
    table(f"The χ² rule, {kind}", ("PSF", "S/N", "denoised", "best T", "Q₂ (%)", "χ² T", "Q₂ (%)"), choices)


def other_object(folder):
    restoration(folder, "shapes", (6.2,))


def psf_errors(folder):
    """Which kind of error in the PSF costs as much as the paper's did."""
    case, rows = experiments.biorad_case(6.2), []
    psfs = {f"NA {na}": experiments.biorad_psf(na) for na in (0.75, WRONG_NA, 0.82)}
    psfs["tilted by 17°"] = experiments.tilted(case.psf)
    psfs["off centre by half a plane"] = experiments.shifted(case.psf)
    for name, psf in psfs.items():
        scans = [
            experiments.map_scan(case, start, psf, TEMPERATURES[3:]) for start in (case.image, case.denoised)
        ]
        rows.append((name, *(round(100 * q2.max()) for q2, _ in scans)))
    table("Best Q₂ (%) at S/N 6.2 with other PSFs", ("PSF", "MAP", "denoising + MAP"), rows)


PARTS = {
    part.__name__: part for part in (thesis, dim_cells, denoising, restoration, other_object, psf_errors)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("docs/images"), help="folder for the figures"
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    for part in arguments.only:
        PARTS[part](arguments.output)
