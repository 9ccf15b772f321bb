"""What the API is sent. A mask is an image file in base64, of the image's size."""

from typing import Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from tubemllm.cohort.tables import TableName

Point = tuple[float, float]


class About(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    frame: int | None = Field(None, description="Of a cine, from 1. Default: the best filled")
    modality: Literal["fundus", "xray"] | None = Field(None, description="Default: detected")


class ToSegment(About):
    prompt: str | None = Field(None, examples=["only the veins"])


class WithMasks(About):
    threshold: float | None = Field(None, description="Where to cut a map. Default: 0.5")


class AboutMask(WithMasks):
    mask: Base64Bytes
    warnings: list[str] = Field([], description="Unused: lets `read-mask`'s answer be sent on")


class ToAsk(WithMasks):
    prompt: str = Field(examples=["How many loops?"])
    masks: list[Base64Bytes] = Field([], description="A, then B")
    structures: list[str] = Field([], description="What each mask is of. Default: all vessels")
    before: list[str] = Field([], max_length=50, description="The conversation's earlier prompts")
    spacing: str | None = Field(None, examples=["6um"], description="Default: the DICOM file's")


class ToMeasure(WithMasks):
    mask: Base64Bytes | None = Field(None, description="Default: the model's own")
    is_edit: bool = Field(False, description="`mask` is the model's own, corrected")
    spacing: str | None = Field(None, examples=["6um"], description="Default: the DICOM file's")
    between: list[Point] | None = Field(None, min_length=2, description="Each (x, y) on an artery")
    catheter: tuple[float, Point, Point] | None = Field(
        None, description="Its French size and two (x, y) along it, in place of a spacing"
    )
    arteries: Base64Bytes | None = Field(None, description="Corrected. Default: the model's")
    veins: Base64Bytes | None = Field(None, description="Corrected. Default: the model's")
    disc: Base64Bytes | None = Field(None, description="Corrected. Default: the model's")
    fovea: Point | None = Field(None, description="Corrected. Default: the model's")
    eye: Literal["left", "right"] | None = Field(None, description="What your records say")
    with_masks: bool = Field(False, description="Return the arteries, the veins and the disc")


class ToTabulate(ToMeasure):
    table: TableName = "measurements"
    name: str = Field("", max_length=1000, description="For the `input` column")
