-- Refuses a job that does not fit its account's grants or a quota, by the file that `guacs quota sync` keeps.
--
-- Put this beside slurm.conf, and set JobSubmitPlugins=lua there. It starts no process and uses no network.

local LIMITS = "/var/lib/guacs-quota/limits" -- on a local disk, where SlurmUser can read it
local ALLOW_WITHOUT_FILE = false

local MAX_TASKS_LISTED = 100000
local ANYONE = ""

local known = {} -- the file as it was last read

-- Lines are found by their project and uid, so a submission costs the same however many there are.
local function parse(heading, text)
    local when_away, grace = heading:match("^guacs%-limits%-1\t%d+\t(%a+)\t(%d+)$")
    local limits = { heading = heading, when_away = when_away, grace = tonumber(grace), lines = {} }
    for line in text:gmatch("[^\n]+") do
        local uid, project, measure, room, checked, name, state =
            line:match("^%w+\t(%d*)\t([^\t]*)\t([^\t]+)\t([^\t]+)\t(%d+)\t([^\t]*)\t([^\t]*)$")
        local key = uid .. "\t" .. project
        limits.lines[key] = limits.lines[key] or {}
        table.insert(
            limits.lines[key],
            { measure = measure, room = tonumber(room), checked = tonumber(checked), name = name, state = state }
        )
    end
    return limits
end

-- If the file is gone or damaged, what was last read goes on ageing.
local function current_limits()
    local file = io.open(LIMITS)
    if file then
        local heading = file:read("*l")
        if heading ~= known.heading then
            local is_whole, limits = pcall(parse, heading, file:read("*a"))
            known = is_whole and limits.grace and limits or known
        end
        file:close()
    end
    return known.lines and known
end

local function figure(amount)
    return (string.format("%.2f", amount):gsub("%.?0+$", ""))
end

-- `wanted` has no GpuHours for a job with no GPU, which a limit on them then leaves alone.
local function objection_of(limit, limits, wanted)
    local amount = wanted[limit.measure]
    if limit.measure == "GpuHours" and not amount then
        return nil
    end
    local is_old = os.time() - limit.checked > limits.grace
    if is_old and limits.when_away == "allow" then
        return nil
    elseif is_old and limits.when_away == "refuse" then
        return "Cannot check " .. limit.name .. ": GUACS has given no recent figures. Try again later."
    elseif limit.room <= 0 then
        return "Over quota: " .. limit.state .. "."
    elseif (amount or 0) > limit.room then
        return "Over quota: " .. limit.state .. ", and this job asks for " .. figure(amount) .. "."
    end
end

local function objection(uid, account, wanted)
    local limits = current_limits()
    if not limits then
        return not ALLOW_WITHOUT_FILE and "Cannot check your quota: Slurm cannot read " .. LIMITS .. "." or nil
    end
    for _, user in ipairs({ ANYONE, string.format("%.0f", uid) }) do
        for _, project in ipairs({ ANYONE, account and account:lower() }) do -- as Slurm will record it
            for _, limit in ipairs(limits.lines[user .. "\t" .. project] or {}) do
                local reason = objection_of(limit, limits, wanted)
                if reason then
                    return reason
                end
            end
        end
    end
end

-- Slurm marks a number that was not given, or is unlimited, by the highest values of its type.
local function given(number, unset)
    return number and number > 0 and number < (unset or slurm.NO_VAL) and number or nil
end

local function named(text)
    return text ~= "" and text or nil
end

-- The filter runs once for a whole array, such as "0-99%10" or "1,3,10-20:2". Ranges may overlap.
local function tasks_in(array)
    local seen, tasks, visited = {}, 0, 0
    for range in (array or ""):match("^[^%%]*"):gmatch("%d[%d:%-]*") do
        local first = tonumber(range:match("^%d+"))
        local last = tonumber(range:match("%-(%d+)") or first)
        local step = math.max(1, tonumber(range:match(":(%d+)") or 1))
        local size = math.max(0, math.floor((last - first) / step) + 1)
        visited = visited + size
        if visited > MAX_TASKS_LISTED then -- slurmctld must not wait on a huge range
            tasks = tasks + size
        else
            for offset = 0, size - 1 do
                local task = first + offset * step
                tasks, seen[task] = tasks + (seen[task] and 0 or 1), true
            end
        end
    end
    return math.max(1, tasks)
end

-- Of a request such as "gres:gpu:2", "gres/gpu:a100=2" or "gres:gpu".
local function gpus_in(request)
    local gpus = 0
    for each in (request or ""):gmatch("[^,]+") do
        local rest = each:gsub("^gres[:/]", ""):match("^gpu(.*)")
        if rest and (rest == "" or rest:match("^[:=]")) then
            gpus = gpus + tonumber(rest:match("[:=](%d+)$") or 1)
        end
    end
    return gpus
end

-- A job with no time limit gets its partition's. Of several partitions, the longest counts.
local function default_minutes(names, partitions)
    local minutes = 0
    for name, partition in pairs(partitions) do
        if names and ("," .. names .. ","):find("," .. name .. ",", 1, true) or not names and partition.flag_default == 1 then
            minutes = math.max(minutes, given(partition.default_time) or given(partition.max_time) or 0)
        end
    end
    return minutes
end

-- `changes` are a request, and `job` is what they leave as it is.
local function wanted_by(changes, job, tasks, partitions)
    local function number(field, unset)
        return given(changes[field], unset) or given(job[field], unset)
    end
    local function gpus(field)
        return gpus_in(changes[field] or job[field])
    end
    local nodes = number("min_nodes") or 1
    local ranks = number("num_tasks") or nodes * (number("ntasks_per_node", slurm.NO_VAL16) or 1)
    local cores = math.max(number("min_cpus") or 1, ranks * (number("cpus_per_task", slurm.NO_VAL16) or 1))
    local sockets = nodes * (number("sockets_per_node", slurm.NO_VAL16) or 1)
    local all_gpus = math.max(
        gpus("tres_per_job"), gpus("tres_per_node") * nodes, gpus("tres_per_socket") * sockets, gpus("tres_per_task") * ranks
    )
    local minutes = tasks * (number("time_limit") or default_minutes(named(changes.partition or job.partition), partitions))
    return { Jobs = tasks, CoreHours = cores * minutes / 60, GpuHours = all_gpus > 0 and all_gpus * minutes / 60 or nil }
end

-- Slurm admits the job if its filter raises an error, so an error must become a refusal.
local function verdict(find_objection)
    local _, reason = pcall(find_objection)
    if not reason then
        return slurm.SUCCESS
    end
    slurm.log_user("%s", reason)
    return slurm.ESLURM_ACCOUNTING_POLICY
end

function slurm_job_submit(job, partitions, submit_uid)
    return verdict(function()
        local wanted = wanted_by(job, {}, tasks_in(job.array_inx), partitions)
        return objection(job.user_id, named(job.account) or job.default_account, wanted)
    end)
end

-- Otherwise a job could be submitted small or under one account, and then be enlarged or moved to a spent one.
function slurm_job_modify(changes, job, partitions, modify_uid)
    return verdict(function()
        local tasks = given(job.array_task_cnt) or 1
        local before, after = wanted_by({}, job, tasks, partitions), wanted_by(changes, job, tasks, partitions)
        local grows = after.CoreHours > before.CoreHours or (after.GpuHours or -1) > (before.GpuHours or -1)
        -- An administrator may still give a job more time.
        if changes.account or grows and modify_uid == job.user_id then
            return objection(job.user_id, named(changes.account) or job.account, after)
        end
    end)
end
