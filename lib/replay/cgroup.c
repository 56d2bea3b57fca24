#include "replay/cgroup.h"

#include <ctype.h>

#include "base/macro.h"

/* Steps *@part, which starts zeroed, to the component of @path before it. */
static bool previous_component(const struct text *path, struct slice *part)
{
	if (!path)
		return false;

	const char *end = part->bytes ? part->bytes : path->bytes + path->size;
	while (end > path->bytes && end[-1] == '/')
		end--;
	const char *start = end;
	while (start > path->bytes && start[-1] != '/')
		start--;
	*part = (struct slice){ start, (size_t)(end - start) };
	return part->size > 0;
}

static bool is_unit(struct slice name)
{
	static const char *const suffixes[] = { ".service", ".scope", ".socket", ".mount",
						".swap" };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		if (slice_strip_suffix(&name, suffixes[i]))
			return true;
	return false;
}

struct slice cgroup_unit(const struct text *path)
{
	for (struct slice part = { 0 }; previous_component(path, &part);) {
		if (!is_unit(part))
			continue;
		/* systemd guards a name that could be taken for one of the kernel's files. */
		slice_strip_prefix(&part, "_");
		return part;
	}
	return (struct slice){ 0 };
}

bool cgroup_any_component(const struct text *path, bool (*matches)(struct slice, const void *),
			  const void *context)
{
	for (struct slice part = { 0 }; previous_component(path, &part);)
		if (matches(part, context))
			return true;
	return false;
}

/* "ID" under the cgroupfs driver; "docker-ID.scope", "cri-containerd-ID.scope" and so on else. */
static struct slice id_in(struct slice name)
{
	slice_strip_suffix(&name, ".scope");
	if (name.size < CONTAINER_ID_SIZE)
		return (struct slice){ 0 };

	struct slice id = { name.bytes + name.size - CONTAINER_ID_SIZE, CONTAINER_ID_SIZE };
	name.size -= CONTAINER_ID_SIZE;
	/* conmon bears the id of the container that it watches from outside. */
	if ((name.size > 0 && id.bytes[-1] != '-' && id.bytes[-1] != ':') ||
	    slice_strip_suffix(&name, "-conmon-") ||
	    strspn(id.bytes, "0123456789abcdef") != id.size)
		return (struct slice){ 0 };
	return id;
}

/* In a unit's name, systemd writes "-" and other bytes as \xNN. */
static struct slice unescape(struct slice name, char room[NAME_MAX])
{
	size_t size = 0;

	if (name.size > NAME_MAX)
		return name;
	for (size_t i = 0; i < name.size; i++) {
		const char *at = name.bytes + i;
		bool is_escape = name.size - i >= 4 && at[0] == '\\' && at[1] == 'x' &&
				 isxdigit((uint8_t)at[2]) && isxdigit((uint8_t)at[3]);

		room[size++] =
			is_escape ? (char)strtol((char[]){ at[2], at[3], 0 }, NULL, 16) : *at;
		i += is_escape ? 3 : 0;
	}
	return (struct slice){ room, size };
}

static bool is_named(struct slice text, const char *name)
{
	return text.size == strlen(name) && memcmp(text.bytes, name, text.size) == 0;
}

static struct slice container_in(struct slice parent, struct slice name, char room[NAME_MAX])
{
	struct slice lxc = name, nspawn = name, machine = name;

	/* The first is LXC's layout from version 4 on, and the others are older, and Proxmox's. */
	if (slice_strip_prefix(&lxc, "lxc.payload.") || is_named(parent, "lxc") ||
	    is_named(parent, "lxc.payload"))
		return lxc;
	if (slice_strip_prefix(&nspawn, "systemd-nspawn@") &&
	    slice_strip_suffix(&nspawn, ".service"))
		return unescape(nspawn, room);
	/* libvirt registers its virtual machines in the same way. */
	if (slice_strip_prefix(&machine, "machine-") && slice_strip_suffix(&machine, ".scope") &&
	    strncmp(machine.bytes, "qemu\\", strlen("qemu\\")) != 0)
		return unescape(machine, room);
	return id_in(name);
}

struct slice cgroup_container_in(const struct text *path, char room[NAME_MAX])
{
	for (struct slice part = { 0 }; previous_component(path, &part);) {
		struct slice parent = part;

		previous_component(path, &parent);
		struct slice container = container_in(parent, part, room);
		if (container.size)
			return container;
	}
	return (struct slice){ 0 };
}

/* Steps *@rest past its first component, which it returns. */
static struct slice next_component(const char **rest)
{
	*rest += strspn(*rest, "/");
	struct slice part = { *rest, strcspn(*rest, "/") };

	*rest += part.size;
	return part;
}

/*
 * "podUID" under the cgroupfs driver. Under systemd's, "kubepods-podUID.slice", which may have a
 * root's name before "kubepods" and a class of service after it, and has "_" for each "-".
 */
static bool read_pod_uid(struct slice name, char uid[POD_UID_SIZE_MAX + 1])
{
	const char *dash = memrchr(name.bytes, '-', name.size);

	if (slice_strip_suffix(&name, ".slice") && dash)
		name = (struct slice){ dash + 1, (size_t)(name.bytes + name.size - dash - 1) };
	if (!slice_strip_prefix(&name, "pod") || name.size > POD_UID_SIZE_MAX)
		return false;
	for (size_t i = 0; i < name.size; i++)
		uid[i] = name.bytes[i] == '_' ? '-' : name.bytes[i];
	uid[name.size] = 0;
	return true;
}

static bool is_kubepods(struct slice name)
{
	return is_named(name, "kubepods") || is_named(name, "kubepods.slice") ||
	       slice_strip_suffix(&name, "-kubepods.slice");
}

bool cgroup_pod(const struct text *path, struct pod_cgroup *ret)
{
	const char *rest = path ? path->bytes : "";
	struct slice part;

	do
		part = next_component(&rest);
	while (part.size && !is_kubepods(part));

	if (!path || !part.size)
		return false;

	struct pod_cgroup found = { .root = { path->bytes, (size_t)(part.bytes - path->bytes) } };
	/* Guaranteed pods come right below, and the others below their class. */
	for (int depth = 1; !read_pod_uid(next_component(&rest), found.uid); depth++)
		if (depth == 2)
			return false;
	found.container = id_in(next_component(&rest));
	*ret = found;
	return true;
}

bool cgroup_is_kubelets(struct slice root, const char *configured)
{
	bool are_slices = true, is_configured = configured;

	for (const char *rest = root.bytes;;) {
		struct slice part = next_component(&rest);
		struct slice wanted = is_configured ? next_component(&configured) : part;

		if (part.bytes >= root.bytes + root.size)
			return are_slices || (is_configured && !wanted.size);
		is_configured &= wanted.size == part.size &&
				 memcmp(wanted.bytes, part.bytes, part.size) == 0;
		are_slices &= slice_strip_suffix(&part, ".slice");
	}
}
