"""The paper's own figures, from its Tables 1 and 2. They come from other images than ours."""

COLUMNS = ("Dice", "clDice", "β0 number", "β0 matching")
FIGURES = {
    "nnU-Net": (74.44, 78.48, 37.42, 36.56),
    "nnU-Net + clDice": (75.19, 79.83, 25.98, 27.62),
    "nnU-Net + Skeleton Recall": (74.76, 79.68, 34.49, 30.52),
    "nnU-Net + cbDice": (74.94, 79.34, 25.46, 30.11),
    "nnU-Net + CAL": (72.63, 77.85, 56.91, 29.79),
    "FR-UNet": (71.59, 76.76, 40.13, 27.94),
    "AFN": (60.35, 59.62, 24.29, 34.65),
    "SAM3": (0.33, 0.27, 11.08, 29.11),
    "MedicalSAM3": (12.14, 10.46, 10.33, 30.74),
    "BAGEL": (30.68, 38.01, 307.14, 178.09),
    "TubeMLLM without the topology-centric tasks": (75.73, 80.43, 8.47, 26.57),
    "TubeMLLM": (76.09, 80.59, 8.58, 18.99),
    "nnU-Net, refined": (76.05, 80.43, 8.49, 26.51),
    "X-ray, zero-shot: nnU-Net": (9.07, 11.74, 238.26, 5.29),
    "X-ray, zero-shot: TubeMLLM": (67.50, 69.17, 1.21, 7.69),
    "X-ray, trained: nnU-Net": (77.08, 75.43, 12.06, 0.81),
    "X-ray, trained: TubeMLLM": (77.51, 78.67, 1.31, 0.69),
    "Blur: nnU-Net": (78.04, 81.98, 26.57, 21.44),
    "Blur: TubeMLLM": (81.13, 84.91, 1.93, 12.34),
    "Noise: nnU-Net": (74.77, 71.82, 18.36, 24.10),
    "Noise: TubeMLLM": (77.30, 73.51, 1.68, 13.90),
    "Low resolution: nnU-Net": (77.92, 81.17, 23.61, 21.43),
    "Low resolution: TubeMLLM": (80.25, 83.53, 1.68, 12.32),
}
