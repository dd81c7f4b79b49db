"""Real sentences through published models, before and after. Run by `make test-published`."""

import numpy as np
import published_models
import pytest
import transformers
from oracle import AS_DEPLOYED, check_results, count_fused_attention, open_session

pytestmark = pytest.mark.published

GATES = ("--require", "verified", "--require", "attention")
SENTENCES = [
    "The bridge was closed for repairs all summer.",
    "Why?",
    "She folded the map twice, put it in her coat, and walked north until the road gave out.",
]


def greedy_tokens(session, prompt, count):
    caches = [value for value in session.get_inputs() if value.name.startswith("past_key_values")]
    past = [np.zeros((1, cache.shape[1], 0, cache.shape[3]), np.float32) for cache in caches]
    tokens, fed = list(prompt), 0
    for _ in range(count):
        feeds = {
            "input_ids": np.array([tokens[fed:]]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(fed, len(tokens))[None],
        }
        feeds |= {cache.name: value for cache, value in zip(caches, past, strict=True)}
        logits, *past = session.run(None, feeds)
        fed = len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(prompt) :]


def test_minilm_gives_the_same_embeddings(optimize):
    original = published_models.minilm()
    output = optimize(original, *GATES).model
    tokenizer = transformers.AutoTokenizer.from_pretrained(published_models.MINILM)
    batches = [SENTENCES, *([sentence] for sentence in SENTENCES)]
    feeds = [dict(tokenizer(batch, padding=True, return_tensors="np")) for batch in batches]

    assert count_fused_attention(output) == 6
    check_results(original, output, feeds)
    check_results(original, output, feeds, AS_DEPLOYED)


def test_gpt2_generates_the_same_tokens(optimize):
    original = published_models.gpt2_with_cache()
    output = optimize(original, *GATES).model
    tokenizer = transformers.AutoTokenizer.from_pretrained(published_models.GPT2)
    before, after = open_session(original), open_session(output, AS_DEPLOYED)

    assert count_fused_attention(output) == 12
    for sentence in SENTENCES:
        prompt = tokenizer(sentence).input_ids
        assert greedy_tokens(after, prompt, 30) == greedy_tokens(before, prompt, 30)
