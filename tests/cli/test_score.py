import re

import pytest

from gpu_dtree import DecisionTreeRegressor


def score(shell, content, *options):
    return re.sub(" +", " ", shell.ok("score", "model", shell.write(content, "new.csv"), *options))


def test_two_classes(shell):
    shell.fit("x,y\n1,0\n9,1\n")
    output = score(shell, "x,y\n1,0\n1,0.0\n1,1\n9,1\n9,\n")
    assert "y, in 4 rows; 1 had none" in output
    assert "Accuracy: 75.0% (the commonest class has 50.0%)\nAUC: 0.7500\n" in output
    assert output.endswith("true \\ predicted 0 1\n0 2 0\n1 1 1\n")


def test_weights_and_another_target(shell):
    shell.fit("x,y\n1,a\n9,b\n")
    output = score(shell, "x,w,truth\n1,9,a\n9,1,a\n", "--weight", "w", "--target", "truth")
    assert "Accuracy: 90.0%" in output and "AUC: none" in output


def test_a_class_that_the_model_lacks_is_an_error_of_the_model(shell):
    shell.fit("x,y\n1,a\n9,b\n")
    output = score(shell, "x,y\n1,a\n9,b\n9,c\n9,c\n")
    assert "Accuracy: 50.0%" in output and output.endswith("c 0 2\n")
    assert "no class 'c'" in shell.err


def test_regression(shell):
    shell.fit("x;y\n1;1,5\n9;9,5\n", "--decimal", "comma")
    assert "R2: 0.4444\nRMSE: 2.236\nMAE: 2\n" in score(shell, "x;y\n1;4,5\n9;10,5\n")


@pytest.mark.parametrize("targets", [[], ["-t", "u"]])
def test_unnamed_outputs_need_their_columns(shell, targets):
    DecisionTreeRegressor().fit([[1], [2]], [[1, 10], [2, 20]]).save("model")
    text = "x0,u,v\n1,1,13\n2,2,23\n"
    assert "--target" in shell.error("score", "model", shell.write(text), *targets)
    assert re.findall("MAE: (.*)", score(shell, text, "-t", "u", "-t", "v")) == ["0", "3"]
