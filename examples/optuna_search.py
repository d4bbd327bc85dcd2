"""Tune a CNP with Optuna on validation tasks, and test only the best settings."""

import optuna

import np_lightning

TRIALS = 8
STEPS = 500
BATCHES = 50
FIXED = {"trainer.max_steps": STEPS, "eval_batches": BATCHES, "recipe.optimizer": "adamw"}


def validation_score(trial):
    settings = {
        "recipe.lr": trial.suggest_float("recipe.lr", 1e-4, 1e-2, log=True),
        "recipe.weight_decay": trial.suggest_float("recipe.weight_decay", 1e-3, 0.3, log=True),
        "model.width": trial.suggest_categorical("model.width", [32, 64]),
    }
    run = np_lightning.fit("cnp_gp", FIXED | settings | {"test": False}, run_dir=f"runs/search/{trial.number}")
    return run.record["scores"]["val"]["log_likelihood"]


# With a seed, running it again proposes the same trials, and finds their runs finished.
study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=4))
study.optimize(validation_score, n_trials=TRIALS)

run = np_lightning.fit("cnp_gp", FIXED | study.best_params, run_dir="runs/tuned")
trials = np_lightning.results("runs/search")
print(trials.filter([*study.best_params, "log_likelihood"]).sort_values("log_likelihood"))
