import gc
import time
from concurrent.futures import ThreadPoolExecutor

from minitransformer.grading.parsing import parse_cells
from minitransformer.teaching.classroom.personal import typed_id


def test_files_can_be_parsed_in_several_threads():
    """Python 3.11 changes threads inside `ast.parse` if a garbage collection runs code."""
    cells = ["student_id = 7\n" + "x = [f(1), (2, g(3))]\n" * 200]

    def read(depth):
        return read(depth - 1) if depth else (typed_id(cells), len(parse_cells(cells)))

    gc.callbacks.append(pause := lambda *_: time.sleep(1e-4))
    try:
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(read, range(16))) == {("7", 1)}
    finally:
        gc.callbacks.remove(pause)
