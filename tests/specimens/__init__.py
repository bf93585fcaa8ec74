"""Update rules, environments and loggers written as people write them, and slips to plant in them.

None of this imports mdpc's catalogue of mistakes. A slip is an edit to the source of right code.
"""
