"""The files that `save_pretrained` writes, in a folder or on the Hugging Face Hub."""

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from sbias.errors import UserError, first_line
from sbias.models.pretrained.preprocessing import Json
from sbias.models.pretrained.tensors import FROM_PYTORCH

PROCESSORS = ("processor_config.json", "preprocessor_config.json")  # as transformers prefers them
_WHOLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
_NO_MODEL = (
    "Give the folder in which save_pretrained saved the model and its processor, or the path of a "
    ".safetensors file."
)
_ON_DISK = "or give the path of a model's folder or of a .safetensors file"


def is_hub_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name))


@dataclasses.dataclass(frozen=True)
class ModelFiles:
    name: str
    is_on_hub: bool

    @classmethod
    def of(cls, name: str) -> Self:
        return cls(name, is_hub_name(name) and not any(Path(name).glob("*")))

    def has(self, file: str) -> bool:
        return any(self._present(file))

    def find(self, file: str, fix: str = _NO_MODEL) -> Path:
        for _, path in self._present(file):
            return path
        raise self._lacks(file, fix)

    def read(self, file: str) -> Json:
        return _json(self.find(file))

    def weights(self) -> tuple[Path, tuple[Path, ...]]:
        """The one safetensors file, or the index with the shards that it lists."""
        for file, path in self._present(_WHOLE, _INDEX):
            shards = sorted(set(_json(path)["weight_map"].values())) if file == _INDEX else []
            fix = f"{_INDEX} lists it. Copy or save the whole model again."
            return path, tuple(self.find(shard, fix) for shard in shards)
        raise self._lacks(_WHOLE, f"Are its weights in a pytorch_model.bin? {FROM_PYTORCH}")

    def image_processor(self, legacy: bool = False) -> Json:
        """A processor of images and texts keeps these settings inside its own file."""
        # Most models of the Hub have only the older file, and asking for the other takes time.
        order = PROCESSORS[::-1] if legacy or self.is_on_hub else PROCESSORS
        for file, path in self._present(*order):
            settings = _json(path)
            if file == "preprocessor_config.json":
                return settings
            if "image_processor" in settings:
                return settings["image_processor"]
        raise self._lacks(
            "preprocessor_config.json",
            "It says how images are resized and normalised. Save the model's image processor "
            "beside it, with save_pretrained.",
        )

    def _lacks(self, file: str, fix: str) -> UserError:
        return UserError(f"There is no {file} in {self.name}. {fix}")

    def _present(self, *files: str) -> Iterator[tuple[str, Path]]:
        """Those of the files that exist. The Hub is asked only once its cache has no more."""
        if not self.is_on_hub:
            paths = {file: Path(self.name).expanduser() / file for file in files}
            yield from ((file, path.resolve()) for file, path in paths.items() if path.is_file())
            return
        import huggingface_hub  # slow to import, and local files do not need it

        cached = {file: huggingface_hub.try_to_load_from_cache(self.name, file) for file in files}
        yield from ((file, Path(path)) for file, path in cached.items() if isinstance(path, str))
        for file in files:
            if not isinstance(cached[file], str):
                with contextlib.suppress(FileNotFoundError):
                    yield file, _download(self.name, file)


def _json(path: Path) -> Json:
    with contextlib.suppress(ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    raise UserError(
        f"{path} is damaged: it is not a JSON object. Download or save the model again."
    )


def _download(name: str, file: str) -> Path:
    """Raises FileNotFoundError if the model exists, but has no such file."""
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(name, file))
    except Exception as error:  # the client and its HTTP library raise many kinds
        # By name, since the client's versions keep these classes in different modules.
        kinds = {kind.__name__ for e in (error, error.__cause__) for kind in type(e).__mro__}
        if "OfflineModeIsEnabled" in kinds:
            cause = "offline mode is on, and the file is not in the Hub's cache"
            fix = "Unset HF_HUB_OFFLINE (or TRANSFORMERS_OFFLINE) for one run"
        elif "GatedRepoError" in kinds:
            cause, fix = "the model is gated", "Accept its terms on the Hub and set HF_TOKEN"
        elif "RepositoryNotFoundError" in kinds:
            cause = "there is no such model, and no such folder here"
            fix = "Correct model.backbone, set HF_TOKEN if the model is private"
        elif "EntryNotFoundError" in kinds and "LocalEntryNotFoundError" not in kinds:
            raise FileNotFoundError(file) from error
        else:
            cause, fix = first_line(error.__cause__ or error), "Check the name and the network"
        raise UserError(
            f"Cannot fetch {file} of {name} from the Hugging Face Hub: {cause}.\n{fix}, {_ON_DISK}."
        ) from error
