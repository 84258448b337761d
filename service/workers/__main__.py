"""Entry point of a worker process."""

from service.processes.child import ServiceLink, run_child


def main(link: ServiceLink) -> None:
    from service.workers.worker import Worker

    Worker(link).run()


if __name__ == "__main__":
    run_child(main)
