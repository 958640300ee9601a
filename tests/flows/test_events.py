import pandas as pd

from tests.training.meds import meds_events, write_meds

FLAGS = "--subject subject_id --time time --event-time MEDS_DEATH --horizon 20d --every 5d"


def test_meds_goes_to_a_report_with_one_train_and_one_explain(seaglass, tmp_path):
    events, static = meds_events(), tmp_path / "wards.csv"
    meds = write_meds(events, tmp_path / "meds")
    pd.DataFrame({"subject_id": range(60), "ward": list("abc") * 20}).to_csv(static, index=False)
    training = "--most-variables 5 --epochs 15 --learning-rate 0.02"
    trained = seaglass("train", meds, *FLAGS.split(), *training.split(), "--static", static)
    assert trained.run["metrics"]["test_auc"] > 0.9

    folder = seaglass("explain", meds, "--model", trained.folder, "--static", static).folder
    assert "LAB//lactate" in (folder / "report.html").read_text()
    drivers = pd.read_parquet(folder / "drivers.parquet")
    assert "ward" in set(drivers.feature)
    assert not drivers.feature.str.contains("MEDS|DIED").any()
    lactate = events.query("code == 'LAB//lactate'")
    shown = drivers.query("feature == 'LAB//lactate' and status == 'measured'")
    recorded = shown.merge(lactate, left_on=["subject", "time"], right_on=["subject_id", "time"])
    assert len(recorded) == len(shown) > 0
    assert (recorded["value"] - recorded["numeric_value"]).abs().max() < 1e-5
