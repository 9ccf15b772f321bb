"""The rows that the benchmark trains: what each is, at our budget and at its published size."""

from dataclasses import dataclass, field, replace

from tubemllm.domain import FUNDUS, XRAY
from tubemllm.models.nano.settings import NanoSettings

CORE_MINUTES = 30.0
FIELD_WIDTH = {FUNDUS.name: 768, XRAY.name: 416}
SAMPLES = 100_000  # of TubeMData
IN_TABLE_2 = ("nnunet", "nano")  # these are also scored on X-ray, and on degraded photographs
PAPER_TIMES = [1 - step / 10 for step in range(10)]


@dataclass(frozen=True)
class TrainedRow:
    title: str
    settings: NanoSettings
    network: str = "nano"  # or a baseline: nnunet, fr_unet, afn
    sizes: dict = field(default_factory=dict)  # the baseline's arguments
    modality: str = FUNDUS.name  # of its training images


def trained_rows(size: str = "budget") -> dict[str, TrainedRow]:
    """List the rows that are trained, at the `size` "budget", "published" or "quick"."""
    rows = _baselines(size == "published") | _nano_rows()
    return {name: _quick(row) for name, row in rows.items()} if size == "quick" else rows


def ablations() -> list[str]:
    """The rows that each differ from `nano` in one thing."""
    return [name for name in _nano_rows() if name != "nano"]


def _baselines(published: bool) -> dict[str, TrainedRow]:
    def settings(rate: float, crop: int, batch: int, steps: int = 0) -> NanoSettings:
        return NanoSettings(
            steps=steps,
            core_minutes=0.0 if steps else CORE_MINUTES,
            learning_rate=rate,
            crop_sizes=[crop],
            batch_pixels=batch * crop**2,
            checkpoint_every=1000,
            validate_every=10**9,  # only at the end: no row picks a checkpoint
            model={"field_width": FIELD_WIDTH},
        )

    if published:
        nnunet = settings(0.01, 640, 2, 250_000), "nnunet", {"width": 32, "patch": 640}
        # A crop of 96 pixels makes four of FR-UNet's patches.
        fr_unet = settings(1e-4, 96, 128, 13_000), "fr_unet", {"width": 32, "dropout": 0.2}
        afn = settings(1e-3, 256, 2, 10_000), "afn", {"width": 64}
    else:
        nnunet = settings(0.01, 128, 4), "nnunet", {"width": 16, "patch": 128}
        fr_unet = settings(1e-3, 96, 4), "fr_unet", {"width": 8, "dropout": 0.05}
        afn = settings(1e-3, 96, 3), "afn", {"width": 8}
    plain = TrainedRow("nnU-Net", *nnunet)
    losses = {
        "cldice": "clDice",
        "skeleton_recall": "Skeleton Recall",
        "cbdice": "cbDice",
        "cal": "CAL",
    }
    return {
        "nnunet": plain,
        **{
            f"nnunet_{loss}": replace(
                plain, title=f"nnU-Net + {title}", sizes=plain.sizes | {"loss": loss}
            )
            for loss, title in losses.items()
        },
        "fr_unet": TrainedRow("FR-UNet", *fr_unet),
        "afn": TrainedRow("AFN", *afn),
        "nnunet_xray": replace(plain, title="nnU-Net, trained on X-ray", modality=XRAY.name),
    }


def _nano_rows() -> dict[str, TrainedRow]:
    full = NanoSettings(
        core_minutes=CORE_MINUTES,
        crop_sizes=[128, 160, 160, 192],
        batch_pixels=5 * 160**2,
        refinement_share=0.12,
        conversations=8,
        centreline_weight=0.3,
        cleaning=True,
        checkpoint_every=500,
        validate_every=10**9,
        model={"field_width": FIELD_WIDTH},
    )
    from_noise = full.model | {"start_from_noise": True, "times": PAPER_TIMES}
    changes: dict[str, tuple[str, dict]] = {
        "nano": ("nano, same budget", {}),
        "nano_seed": ("A second seed", {"seed": 1}),
        "no_topology_tasks": (
            "Without the topology-centric tasks",
            {"conversations": 0, "refinement_share": 0.0},
        ),
        "no_adaptive_weights": ("λ = 0", {"adaptive_lambda": 0.0}),
        "short_prompts": ("Short prompts only", {"long_prompt_share": 0.0}),
        "no_image_attention": (
            "No attention from the latents to the image",
            {"model": full.model | {"attends_to_image": False}},
        ),
        "paper_objective": (
            "The paper's flow objective alone",
            {"objective": "paper", "model": from_noise},
        ),
    }
    return {
        name: TrainedRow(title, replace(full, **changed))
        for name, (title, changed) in changes.items()
    }


def _quick(row: TrainedRow) -> TrainedRow:
    """Shrink a row to a few steps of a tiny network, on the same code path."""
    model = row.settings.model | {"field_width": dict.fromkeys(FIELD_WIDTH, 192)}
    settings = replace(
        row.settings,
        preset="debug",
        steps=8,
        core_minutes=0.0,
        vae_steps=20,
        crop_sizes=[96],
        batch_pixels=2 * 96**2,
        model=model,
    )
    smaller = {"width": 4, "patch": 96}
    sizes = {name: smaller.get(name, value) for name, value in row.sizes.items()}
    return replace(row, settings=settings, sizes=sizes)
