"""LoCoMo (Maharana et al., 2024): long conversations, with the turns that answer each question.

The data is Snap Research's, under CC BY-NC 4.0, and is not part of this project.
"""

import json
import re
from typing import NamedTuple


class Conversation(NamedTuple):
    name: str
    records: list[dict]
    questions: list[tuple[str, set[str]]]  # each with the ids of its evidence turns


def conversations(folder):
    """A file holds one conversation, or a list of them as `locomo10.json` does."""
    for path in sorted(folder.glob("*.json")):
        found = json.loads(path.read_text(encoding="utf-8"))
        for sample in found if isinstance(found, list) else [found]:
            records = list(_turns(sample.get("conversation", sample)))
            questions = [(each["question"], _turn_ids(each)) for each in sample["qa"]]
            labelled = [each for each in questions if each[1]]
            yield Conversation(sample.get("sample_id", path.stem), records, labelled)


def share_found(evidence, keys):
    return len(evidence & {key.split()[0] for key in keys}) / len(evidence)


def _turns(conversation):
    for session in (key for key in conversation if re.fullmatch(r"session_\d+", key)):
        for sequence, turn in enumerate(conversation[session]):
            yield {
                "key": f"{turn['dia_id']} {turn['speaker']}",
                "value": f"{conversation[f'{session}_date_time']} {turn['text']}",
                "speaker": turn["speaker"],
                "episode_id": session,
                "sequence": sequence,
            }


def _turn_ids(question):
    # A few labels hold several ids.
    return set(re.findall(r"D\d+:\d+", " ".join(question.get("evidence", ()))))
