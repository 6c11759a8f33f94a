"""Histories of many runs that are tied: by children, messages, new histories and forks.

- What happens: `history` and `people`, under the faults of any history.
- What the runs do: `cast` draws a script for each, and `bodies` act it out.
- The promises: `judges` holds each run to those of a run alone. `books` keeps an account of each
  from its events and nothing else, by which `children`, `mail` and `lineage` judge the rest.
"""
