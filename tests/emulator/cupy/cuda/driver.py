class CUDADriverError(RuntimeError):
    def __init__(self, status):
        names = {1: "INVALID_VALUE", 2: "OUT_OF_MEMORY", 500: "NOT_FOUND"}
        super().__init__(f"CUDA_ERROR_{names.get(status, 'UNKNOWN')}")
        self.status = status


def get_build_version():
    return 13000
