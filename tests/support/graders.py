"""Scripted answers for rubrics and their grading."""

import json

from tests.support.scripted_model import filled, kind_of

PAPER = """# Counting sheep quickly

We count the sheep in a field with a single pass over the flock.
The program reads the flock from a file and adds one for each sheep.
Over ten fields, the mean count is 41.75 sheep.
The slowest field took 0.3125 seconds to count on one machine.
"""


def leaf(name, category="Code Development", weight=1):
    return {
        "id": name,
        "requirements": f"The submission has the word {name}.",
        "weight": weight,
        "task_category": category,
    }


def task(name, *below, weight=1):
    return {
        "id": name,
        "requirements": f"All of {name}.",
        "weight": weight,
        "sub_tasks": list(below),
    }


def write_rubric(file, *tasks, **root):
    file.write_text(json.dumps(task("root", *tasks) | root))
    return file


def by_the_word(request):
    """An honest judge: a leaf is met if the word that it asks for is in the submission."""
    if kind_of(request) != "ruling":
        return None
    material, _, requirement = request["messages"][1]["content"].rpartition("# The requirement")
    word = requirement.partition("has the word ")[2].partition(".")[0]
    is_there = bool(word) and word in material.partition("# The submission")[2]
    return filled(
        {"evidence": f"The word {word} is {'there' if is_there else 'nowhere'}.", "met": is_there}
    )


def script_rubrics(model, *quotes_and_words):
    """Each leaf quotes the paper and asks for a word."""
    leaves = iter(quotes_and_words)

    def next_leaf(_):
        quote, word = next(leaves)
        return leaf(word, "Code Execution") | {"quote": quote}

    model.forms |= {
        "rubric_skeleton": lambda _: {"requirements": "The count is made.", "weight": 2},
        "rubric_subtree": next_leaf,
        "rubric_needs": lambda _: {"machines": 1, "gpus_per_machine": 0, "mpi_ranks": 1},
    }
