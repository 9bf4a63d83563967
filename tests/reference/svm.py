"""Support vector machines from libsvm, each trained from nothing."""

import numpy as np
from sklearn.svm import SVC


def svm_path(K, train, y, test, Cs):
    machines = (SVC(C=C, kernel="precomputed").fit(K[np.ix_(train, train)], y) for C in Cs)
    return np.array([machine.decision_function(K[np.ix_(test, train)]) for machine in machines])
