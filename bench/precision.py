"""Compare --precision with ONNX Runtime's converter and quantizers. Prints Markdown.

cases FOLDER            the error, speed and size of published cases, on a feed that no tool saw
perplexity FOLDER TEXT  SmolLM2's perplexity on a text; the tools see samples from its other end
"""

import argparse
import logging
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.onnx_model import OnnxModel
from oracle import AS_DEPLOYED, Case, Feeds, find_cases, open_session
from peers import latencies, print_heading, print_row
from tokenizers import Tokenizer

DECODER = "smollm2_decode"
ENCODERS = ("minilm", "dinov2_small", "whisper_encoder", "resnet18", "ppocr_det")
CASES = {
    "float16": (*ENCODERS, DECODER, "t5_decoder_merged"),
    "int8": (*ENCODERS, DECODER),
    "int4": (DECODER,),
}
WINDOW, WINDOWS = 512, 6
SAMPLE, SAMPLES = 64, 4


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, samples: list[Path]) -> None:
        self.feeds = (dict(np.load(path)) for path in samples)

    def get_next(self) -> Feeds | None:
        return next(self.feeds, None)


def convert_with_peer(case: Case, precision: str, samples: list[Path], output: Path) -> None:
    if precision == "float16":
        model = OnnxModel(onnx.load(case.model))
        model.convert_float_to_float16(keep_io_types=True)
        model.save_model_to_file(str(output))
    elif precision == "int4":
        quantizer = MatMulNBitsQuantizer(onnx.load(case.model), block_size=32, accuracy_level=4)
        quantizer.process()
        quantizer.model.save_model_to_file(str(output))
    elif case.facts.get("attention"):
        quantization.quantize_dynamic(case.model, output, extra_options={"EnableSubgraph": True})
    else:
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            case.model, output, Calibration(samples), per_channel=True, activation_type=unsigned
        )


def convert(
    program: Path, case: Case, precision: str, samples: list[Path], folder: Path
) -> dict[str, Path]:
    """The outputs of both tools, less the peer's if that does not run."""
    ours, theirs = folder / "ours.onnx", folder / "theirs.onnx"
    inputs = [f"--inputs={path}" for path in samples]
    subprocess.run([program, case.model, ours, "-q", "--precision", precision, *inputs], check=True)
    try:
        convert_with_peer(case, precision, samples, theirs)
        open_session(theirs, AS_DEPLOYED).run(None, case.feeds()[0])
    except Exception:  # noqa: BLE001 (the peers' errors share no narrower base)
        return {"onnx-opt": ours}
    return {"onnx-opt": ours, "ONNX Runtime's tool": theirs}


def size_of(model: Path) -> int:
    return sum(path.stat().st_size for path in model.parent.glob(f"{model.name}*"))


def error_of(case: Case, model: Path) -> float:
    def centered(session: Any) -> Any:
        first = session.run(None, case.feeds()[0])[0].astype(np.float64)
        return first - first.mean(-1, keepdims=True)

    want = centered(open_session(case.model))
    change = centered(open_session(model, AS_DEPLOYED)) - want
    return float(np.linalg.norm(change) / np.linalg.norm(want))


def compare_cases(program: Path, cases: dict[str, Case], precision: str) -> None:
    print_heading(precision, "Error", "Speed-up", "Size", "Peer's error", "Speed-up", "Size")
    for case in (cases[name] for name in CASES[precision]):
        samples = sorted(case.folder.glob("sample_*.npz")) or [case.folder / "feeds_1.npz"]
        with TemporaryDirectory() as folder:
            models = convert(program, case, precision, samples, Path(folder))
            seconds = latencies(case, {"input": case.model} | models, threads=1)
            cells = [
                cell
                for name, model in models.items()
                for cell in (
                    f"{error_of(case, model):.3f}",
                    f"{seconds['input'] / seconds[name]:.2f}",
                    f"{size_of(model) / size_of(case.model):.2f}",
                )
            ]
        print_row(case.name, *[*cells, "does not run", "", ""][:6])


def prompts(case: Case, tokens: list[int], length: int, count: int) -> Iterator[Feeds]:
    empty_cache = {name: x[:, :, :0] for name, x in case.feeds()[0].items() if x.ndim == 4}
    for ids in np.array(tokens[: length * count], np.int64).reshape(count, 1, length):
        yield empty_cache | {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "position_ids": np.arange(length)[None],
        }


def perplexity_of(model: Path, windows: list[Feeds]) -> float:
    session, losses = open_session(model, AS_DEPLOYED), []
    for feeds in windows:
        scores = session.run(["logits"], feeds)[0][0, :-1]
        scores -= scores.max(-1, keepdims=True)
        chosen = np.take_along_axis(scores, feeds["input_ids"][0, 1:, None], -1)[:, 0]
        losses.append(np.log(np.exp(scores).sum(-1)) - chosen)
    return float(np.exp(np.mean(losses)))


def compare_perplexity(program: Path, case: Case, text: Path) -> None:
    repository = case.facts["source"].split()[0]
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json")).compile()
    tokens = list(tokenizer.encode(" ".join(text.read_text("utf-8").split())).ids)
    windows = list(prompts(case, tokens, WINDOW, WINDOWS))
    print_heading("Precision", "Tool", "Perplexity", "Size, MB")

    def report(precision: str, tool: str, model: Path) -> None:
        print_row(precision, tool, f"{perplexity_of(model, windows):.2f}", size_of(model) // 10**6)

    report("float32", "", case.model)
    with TemporaryDirectory() as name:
        folder = Path(name)
        for index, feeds in enumerate(prompts(case, tokens[-SAMPLE * SAMPLES :], SAMPLE, SAMPLES)):
            np.savez(folder / f"{index}.npz", allow_pickle=False, **feeds)
        samples = sorted(folder.glob("*.npz"))
        for precision in CASES:
            for tool, model in convert(program, case, precision, samples, folder).items():
                report(precision, tool, model)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["cases", "perplexity"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("text", nargs="?", type=Path)
    parser.add_argument("--tool", type=Path, default=Path("build/onnx-opt"))
    parser.add_argument("--precision", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()
    logging.disable(logging.WARNING)  # The peers log every node.

    cases = find_cases(args.folder)
    if args.what == "cases":
        for precision in args.precision:
            compare_cases(args.tool, cases, precision)
    elif args.text:
        compare_perplexity(args.tool, cases[DECODER], args.text)
    else:
        parser.error("name a text file")


if __name__ == "__main__":
    main()
