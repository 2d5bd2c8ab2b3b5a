-- Refuses a job whose user or account has spent a GUACS quota, or whose quota cannot be checked.
--
-- Put this beside slurm.conf, and set JobSubmitPlugins=lua there. SlurmUser must be able to read the federation file
-- and its tokens. slurmctld waits for the answer, so give that file a short timeout, such as 3.

local GUACS = "/usr/local/bin/guacs"
local FEDERATION = "/etc/guacs/federation.toml"
local MOST_SECONDS = 8
local MAX_TASKS_LISTED = 100000

-- The account is the user's own text, and must reach guacs as one word.
local function quoted(word)
    return "'" .. word:gsub("'", "'\\''") .. "'"
end

local function is_set(number)
    return number ~= nil and number < slurm.NO_VAL
end

-- Returns nothing where the job may run, and else the reason.
local function objection(uid, account, core_hours)
    local command = string.format(
        'user=$(/usr/bin/id -nu %.0f) && /usr/bin/timeout %d %s quota check %s --user="$user" --core-hours=%f',
        uid, MOST_SECONDS, quoted(GUACS), quoted("--federation=" .. FEDERATION), core_hours
    )
    if account then
        command = command .. " " .. quoted("--project=" .. account:lower()) -- as Slurm will record it
    end

    -- Lua 5.1 does not give a command's exit status, so the shell prints it.
    local pipe = io.popen(command .. ' 2>&1; echo "status=$?"')
    local reason, status = pipe:read("*a"):match("^(.-)%s*status=(%d+)%s*$")
    pipe:close()
    if status ~= "0" then
        return reason ~= "" and reason or "Your quota could not be checked in time; try again."
    end
end

-- Slurm admits the job if its filter raises an error, so an error must become a refusal.
local function check(uid, account, core_hours)
    local _, reason = pcall(objection, uid, account, core_hours)
    if not reason then
        return slurm.SUCCESS
    end
    slurm.log_user("%s", reason)
    return slurm.ESLURM_ACCOUNTING_POLICY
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

function slurm_job_submit(job, partitions, submit_uid)
    local core_hours = 0
    if is_set(job.time_limit) and is_set(job.min_cpus) then
        core_hours = job.time_limit / 60 * job.min_cpus * tasks_in(job.array_inx)
    end
    return check(job.user_id, job.account or job.default_account, core_hours)
end

-- Otherwise a job could be submitted under one account, and moved to a spent one.
function slurm_job_modify(changes, job, partitions, modify_uid)
    if changes.account then
        return check(job.user_id, changes.account, 0)
    end
    return slurm.SUCCESS
end
