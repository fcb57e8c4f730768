import asyncio

from ari_hpc.coordinator.run import first_result


def test_an_error_in_tidying_up_does_not_change_how_the_run_ends():
    tidied = []

    async def work():
        try:
            await asyncio.sleep(60)
        finally:
            tidied.append(True)
            raise OSError("No space left on device")

    assert asyncio.run(first_result(work(), asyncio.sleep(0, "cancelled"))) == "cancelled"
    assert tidied == [True]
