"""Resources in memory, found by address."""

from collections.abc import Iterable, Iterator
from typing import cast

from .base import Ref, Resource, S, Scope, Spec, kinds
from .kinds.places import FolderSpec, folder_key


class Index:
    """A `Tree`. Look-ups cost the same however much it holds."""

    def __init__(self, resources: Iterable[Resource[Spec]] = ()) -> None:
        self._kinds: dict[str, dict[Scope, dict[str, Resource[Spec]]]] = {name: {} for name in kinds()}
        self._uids: dict[str, Resource[Spec]] = {}
        self._folders: dict[tuple[str, str, str], Scope] = {}
        for resource in resources:
            self.put(resource)

    def __iter__(self) -> Iterator[Resource[Spec]]:
        return iter(self._uids.values())

    def put(self, resource: Resource[Spec]) -> None:
        ref, spec = resource.ref, resource.spec
        self.remove(ref)
        self._kinds[ref.kind].setdefault(ref.scope, {})[spec.kind.fold(ref.name)] = resource
        self._uids[resource.uid] = resource
        if isinstance(spec, FolderSpec):
            self._folders[ref.scope.org, ref.scope.tenant, folder_key(ref.inside, spec)] = ref.inside

    def remove(self, ref: Ref) -> None:
        scopes = self._kinds[ref.kind]
        old = scopes.get(ref.scope, {}).pop(kinds()[ref.kind].fold(ref.name), None)
        if old is None:
            return
        del self._uids[old.uid]
        if not scopes[ref.scope]:
            del scopes[ref.scope]
        if isinstance(old.spec, FolderSpec):
            key = (ref.scope.org, ref.scope.tenant, folder_key(old.ref.inside, old.spec))
            if self._folders.get(key) == old.ref.inside:  # another folder may have taken the key in the same change
                del self._folders[key]

    def update(self, changes: Iterable[tuple[Ref, Resource[Spec] | None]]) -> None:
        for ref, resource in changes:
            if resource is None:
                self.remove(ref)
            else:
                self.put(resource)

    def find(self, ref: Ref) -> Resource[Spec] | None:
        return self.get(kinds()[ref.kind].spec, ref.scope, ref.name)

    def get(self, spec: type[S], scope: Scope, name: str) -> Resource[S] | None:
        found = self._kinds[spec.kind.name].get(scope, {}).get(spec.kind.fold(name))
        return cast("Resource[S]", found) if found and isinstance(found.spec, spec) else None

    def by_uid(self, spec: type[S], uid: str) -> Resource[S] | None:
        found = self._uids.get(uid)
        # Every call comes here thrice, and `isinstance` takes a detour through `abc` for a model.
        return cast("Resource[S]", found) if found and spec in type(found.spec).__mro__ else None

    def all(self, spec: type[S], scope: Scope) -> list[Resource[S]]:
        found = self._kinds[spec.kind.name].get(scope, {})
        return [cast("Resource[S]", found[name]) for name in sorted(found) if isinstance(found[name].spec, spec)]

    def below(self, spec: type[S], scope: Scope) -> list[Resource[S]]:
        inner = sorted(place for place in self._kinds[spec.kind.name] if scope.contains(place))
        return [resource for place in inner for resource in self.all(spec, place)]

    def folder_by_key(self, org: str, tenant: str, key: str) -> Scope | None:
        return self._folders.get((org, tenant, key.lower()))
