"""Prior knowledge from a file: a square table of beliefs, or any network."""

import numpy as np
import pandas as pd

from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.io import files, tables
from pathflow_bayes.io.files import PathLike
from pathflow_bayes.io.networks import read_pathway


def read_knowledge(path: PathLike) -> Pathway | pd.DataFrame:
    """A table whose rows and columns name the same genes, or else what `read_pathway` reads."""
    if files.suffix(path) in tables.SUFFIXES:
        try:
            table = tables.read_table(path)
        except ValueError:  # Such as the text format. `read_pathway` names any real fault.
            return read_pathway(path)
        if isinstance(table.index, pd.RangeIndex) and table.shape[1] > 1:
            table = table.iloc[:, 1:].set_axis(table.iloc[:, 0])
        rows, columns = (set(map(str, names)) for names in table.axes)
        # A misspelt name must not turn a matrix into an edge list.
        if 2 * len(rows & columns) >= len(rows | columns) > 1:
            beliefs = [tables.to_numbers(column, str(path)) for _, column in table.items()]
            return pd.DataFrame(np.column_stack(beliefs), table.index, table.columns)
    return read_pathway(path)
