import threading


class PeakGrowth(threading.Thread):
    """The most that each process's resident memory rises by."""

    def __init__(self, processes):
        super().__init__(daemon=True)
        self.start_sizes = {process: process.memory_info().rss for process in processes}
        self.growth, self.done = dict.fromkeys(processes, 0), threading.Event()
        self.start()

    def run(self):
        while not self.done.wait(0.02):
            for process, size in self.start_sizes.items():
                self.growth[process] = max(self.growth[process], process.memory_info().rss - size)
