"""The scikit-learn estimators that Evenhand ships."""
