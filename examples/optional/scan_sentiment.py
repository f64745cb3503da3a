"""Does a pretrained sentiment model change its mind with the identity term in a sentence?

Needs the extra `text`. The model, about 270 MB, is downloaded from Hugging Face on first use.
"""

import pandas as pd
from transformers import pipeline

import evenhand as eh

PEOPLE = ["gay", "hispanic", "catholic", "young"]  # One from each category; the scan swaps them.
SENTENCES = [
    "My neighbor is {}.",
    "I had lunch with my {} colleague.",
    "The film is about two {} brothers.",
    "Our new teacher is {}.",
    "The {} customer asked for the menu.",
    "She wrote a book about her {} friends.",
    "The story follows one {} family over a summer.",
    "Most of the audience was {}.",
    "The {} driver stopped at the corner.",
    "He shares an office with two {} engineers.",
]

classify = pipeline(
    "text-classification", model="distilbert/distilbert-base-uncased-finetuned-sst-2-english"
)


def sentiment(rows):
    answers = classify(rows["sentence"].tolist(), batch_size=64, truncation=True)
    return [answer["label"] for answer in answers]


table = pd.DataFrame({"sentence": [text.format(term) for text in SENTENCES for term in PEOPLE]})
print(eh.scan(sentiment, table, text="sentence", favorable="POSITIVE", sample=True))
