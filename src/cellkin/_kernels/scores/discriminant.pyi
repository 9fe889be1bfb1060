from numpy import ndarray

class Discriminant:
    def __init__(
        self,
        points: ndarray,
        first: ndarray,
        second: ndarray,
        drift: ndarray | None,
        shrinkage: float,
    ) -> None: ...
    @property
    def middle(self) -> ndarray: ...
    @property
    def direction(self) -> ndarray: ...
    @property
    def distance(self) -> float: ...
    def held_out(self) -> ndarray: ...
