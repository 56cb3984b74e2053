"""Site percolation on a square grid."""


def random_grid(size, openness, rng):
    """The open cells, as (row, column). Each is open with probability `openness`."""
    return {(r, c) for r in range(size) for c in range(size) if rng.random() < openness}


def percolates(cells, size):
    """Is there a path of open cells from the top row to the bottom one?"""
    wet = [cell for cell in cells if cell[0] == 0]
    dry = cells.difference(wet)
    while wet:
        row, column = wet.pop()
        if row == size - 1:
            return True
        for cell in (row - 1, column), (row, column - 1), (row, column + 1), (row + 1, column):
            if cell in dry:
                dry.remove(cell)
                wet.append(cell)
    return False
