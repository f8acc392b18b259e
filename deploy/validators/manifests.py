"""Checks the manifests on stdin against the schemas of Kubernetes and of KEDA. An unknown kind or field is an error."""

import sys

import kubernetes_validate
import yaml
from cloudcoil.models.keda import v1alpha1

KUBERNETES = "1.34"

for resource in yaml.safe_load_all(sys.stdin):
    if resource["apiVersion"] == "keda.sh/v1alpha1":
        getattr(v1alpha1, resource["kind"]).model_validate(resource, extra="forbid")
    else:
        kubernetes_validate.validate(resource, KUBERNETES, strict=True)
    print(f"{resource['kind']} {resource['metadata']['name']} is valid")
