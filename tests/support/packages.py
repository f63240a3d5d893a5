"""Writes model packages."""

import json
import zipfile


def package(path, model, labels=None, **metadata):
    files = {"model.onnx": model.SerializeToString(), "metadata.json": json.dumps(metadata)}
    return zipped(path, files | ({"label.txt": "\n".join(labels)} if labels else {}))


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path
