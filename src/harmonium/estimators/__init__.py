"""The public estimators: they validate, choose defaults and call the layers below."""
