"""ray_pictures.py MODEL FOLDER OUT: runs a model on a folder of pictures of any sizes, over Ray's actors.

It needs `pip install anysize[ray]`. Set RAY_ADDRESS to use a cluster; otherwise Ray starts on this machine.
"""

import argparse

import ray

import anysize
import anysize.ray

parser = argparse.ArgumentParser()
parser.add_argument("model")
parser.add_argument("folder")
parser.add_argument("out", help="a folder for the results, as Parquet files")
parser.add_argument("--fit", help="as in `anysize run`, such as letterbox")
parser.add_argument("--actors", type=int)
arguments = parser.parse_args()

engine = anysize.load(arguments.model, fit=arguments.fit)
# The files travel as they are, and the actors decode them.
files = ray.data.read_binary_files(arguments.folder, include_paths=True, file_extensions=["jpg", "jpeg", "png"])
results = anysize.ray.run(files, engine, actors=arguments.actors, error_column="error").materialize()
results.write_parquet(arguments.out)

for row in results.iter_rows():
    print(f"{row['path']}: {row['error'] or 'done'}")
