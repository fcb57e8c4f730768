"""The roles of a model in the search: ideas, contract, planner, ReAct, rewrite and judge."""
