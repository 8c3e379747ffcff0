-- An archive as release 0.1.0 wrote it, after retention deleted two attempts.
BEGIN TRANSACTION;
CREATE TABLE activity (
	minute BIGINT NOT NULL,
	gateway TEXT NOT NULL,
	core_change DOUBLE NOT NULL,
	core_moment DOUBLE NOT NULL,
	preemptions DOUBLE NOT NULL,
	PRIMARY KEY (minute, gateway)
)
 WITHOUT ROWID

;
INSERT INTO "activity" VALUES(29453761,'ce1',8.0,0.0,0.0);
INSERT INTO "activity" VALUES(29453776,'ce1',-2.0,0.0,1.0);
INSERT INTO "activity" VALUES(29453791,'ce1',-2.0,0.0,0.0);
INSERT INTO "activity" VALUES(29453793,'ce1',2.0,40.0,0.0);
INSERT INTO "activity" VALUES(29453853,'ce1',-2.0,-40.0,0.0);
INSERT INTO "activity" VALUES(29454001,'ce1',-2.0,0.0,1.0);
INSERT INTO "activity" VALUES(29454241,'ce1',-2.0,0.0,0.0);
INSERT INTO "activity" VALUES(29454961,'ce1',2.0,0.0,0.0);
INSERT INTO "activity" VALUES(29455081,'ce1',-2.0,0.0,0.0);
INSERT INTO "activity" VALUES(29455201,'ce1',2.0,0.0,0.0);
INSERT INTO "activity" VALUES(29455261,'ce1',-2.0,0.0,0.0);
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE attempts (
	id INTEGER NOT NULL,
	gateway TEXT NOT NULL,
	username TEXT NOT NULL,
	tag TEXT NOT NULL,
	gahp_id TEXT NOT NULL,
	slurm_id TEXT NOT NULL,
	condor_id TEXT NOT NULL,
	ce_job_id TEXT NOT NULL,
	cluster TEXT NOT NULL,
	state TEXT NOT NULL,
	slurm_reason TEXT NOT NULL,
	node TEXT NOT NULL,
	owner TEXT NOT NULL,
	vo TEXT NOT NULL,
	accounting_group TEXT NOT NULL,
	subject TEXT NOT NULL,
	partition TEXT NOT NULL,
	account TEXT NOT NULL,
	job_directory TEXT NOT NULL,
	run_folder TEXT NOT NULL,
	reason TEXT NOT NULL,
	outcome TEXT,
	requested_cores BIGINT,
	requested_memory_mb BIGINT,
	requested_seconds BIGINT,
	requested_gpus BIGINT,
	cores BIGINT,
	memory_mb BIGINT,
	restarts BIGINT,
	exit_code BIGINT,
	exit_signal BIGINT,
	created_at DOUBLE NOT NULL,
	started_at DOUBLE,
	ended_at DOUBLE,
	wall_seconds DOUBLE,
	user_cpu DOUBLE,
	system_cpu DOUBLE,
	PRIMARY KEY (id)
);
INSERT INTO "attempts" VALUES(3,'ce1','pilot','6.0_bp1_0000000000000005_000069','slurm/20260101/105','105','6.0','5.0','local','ended','','n1','pilot','cms','','','backfill','cms','','/run','Exited with code 0.','exited',2,2000,3600,NULL,2,NULL,0,0,NULL,1767225600.0,1767225660.0,1767227460.0,1800.0,0.0,0.0);
INSERT INTO "attempts" VALUES(4,'ce1','pilot','8.0_bp1_0000000000000007_00006b','slurm/20260101/107','107','8.0','7.0','local','ended','','n1','pilot','cms','','','backfill','cms','','/run','Exited with code 2.','exited',2,2000,3600,NULL,2,NULL,0,2,NULL,1767297600.0,1767297660.0,1767304860.0,7200.0,0.0,0.0);
INSERT INTO "attempts" VALUES(5,'ce1','pilot','10.0_bp1_0000000000000009_00006d','slurm/20260101/109','109','10.0','9.0','local','ended','','n1','pilot','cms','','','backfill','cms','','/run','It exited with code 0.','preempted',2,2000,3600,NULL,2,NULL,0,NULL,NULL,1767225600.0,1767225660.0,1767240060.0,14400.0,0.0,0.0);
INSERT INTO "attempts" VALUES(6,'ce1','pilot','12.0_bp1_000000000000000b_00006f','slurm/20260101/111','111','12.0','11.0','local','ended','','n1','pilot','cms','','','backfill','cms','','/run','It exited with code 0.','time_limit',2,2000,3600,NULL,2,NULL,0,NULL,NULL,1767225600.0,1767225660.0,1767254460.0,28800.0,0.0,0.0);
INSERT INTO "attempts" VALUES(7,'ce1','pilot','14.0_bp1_000000000000000d_000071','slurm/20260101/113','113','14.0','13.0','local','ended','','n1','pilot','cms','','','backfill','cms','','/run','Exited with code 0.','exited',2,2000,3600,NULL,2,NULL,1,0,NULL,1767225600.0,1767227600.0,1767231200.0,4500.0,0.0,0.0);
INSERT INTO "attempts" VALUES(8,'ce1','pilot','16.0_bp1_000000000000000f_000073','slurm/20260101/115','115','16.0','15.0','local','ended','','n1','pilot','atlas','','','backfill','atlas','','/run','Exited with code 0.','exited',2,2000,3600,NULL,2,NULL,0,0,NULL,1767312000.0,1767312060.0,1767315660.0,3600.0,0.0,0.0);
INSERT INTO "attempts" VALUES(9,'ce1','pilot','18.0_bp1_0000000000000011_000075','slurm/20260101/117','117','18.0','17.0','local','running','','n1','pilot','cms','','','backfill','cms','','/run','',NULL,2,2000,3600,NULL,2,NULL,0,NULL,NULL,1767312000.0,1767312060.0,NULL,NULL,NULL,NULL);
CREATE TABLE condor_jobs (
	id INTEGER NOT NULL,
	gateway TEXT NOT NULL,
	condor_id TEXT NOT NULL,
	place TEXT NOT NULL,
	username TEXT NOT NULL,
	vo TEXT NOT NULL,
	status TEXT NOT NULL,
	routed_from TEXT NOT NULL,
	routed_to TEXT NOT NULL,
	gahp_id TEXT NOT NULL,
	slurm_id TEXT NOT NULL,
	reason TEXT NOT NULL,
	universe BIGINT,
	exit_code BIGINT,
	queued_at DOUBLE NOT NULL,
	status_at DOUBLE,
	completed_at DOUBLE,
	ad BLOB NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "condor_jobs" VALUES(1,'ce1','6.0','history','pilot','','completed','5.0','','slurm/20260101/105','105','',9,NULL,1767225601.0,NULL,1767234601.0,X'480D4D8ECB0E82301444F7FD8AA6ECA1AD5064E10AA3D18DAFB826051A6D5228E943E2DF5BD01077774EE6642E2895B74E98430B379081B3D1CD7C62701A7B6102448354DA2170D97227422639CB29CD1826E0A8EB9BE3CEDB80D329DD7BF912C64EB50294BA1B947052F7FFE62A9DCCABF64EB43BA3BB60CD83288B31027B23DB85D4DC354F6895371D7C84F191BFAB829175F50B118B71B4BC83BFCD84621A16304908CED007D8AD412E');
INSERT INTO "condor_jobs" VALUES(2,'ce1','5.0','history','pilot','','completed','','6.0','','','',5,NULL,1767225600.0,NULL,1767234600.0,X'480DE372CE292D2E492DF24C51B05530E50A28CA4F06330DB8FCCBF3528B80824A059939F9254A5C812E8925A940BEA1B999B99191A999810197577E5270496249693150D804C40BCDCB2C4B2D2A062933E572CECF2DC8492DC9CCCF43D6696C02D219945F5A929A12920FD403B64EC94CCF400900453D289E');
CREATE TABLE daily_totals (
	day INTEGER NOT NULL,
	gateway TEXT NOT NULL,
	username TEXT NOT NULL,
	vo TEXT NOT NULL,
	cluster TEXT NOT NULL,
	outcome TEXT NOT NULL,
	attempts BIGINT NOT NULL,
	succeeded BIGINT NOT NULL,
	core_seconds DOUBLE NOT NULL,
	queue_count BIGINT NOT NULL,
	queue_seconds DOUBLE NOT NULL,
	PRIMARY KEY (day, gateway, username, vo, cluster, outcome)
)
 WITHOUT ROWID

;
INSERT INTO "daily_totals" VALUES(20454,'ce1','pilot','cms','local','exited',3,2,25200.0,2,120.0);
INSERT INTO "daily_totals" VALUES(20454,'ce1','pilot','cms','local','preempted',1,0,30600.0,1,60.0);
INSERT INTO "daily_totals" VALUES(20454,'ce1','pilot','cms','local','time_limit',1,0,57600.0,1,60.0);
INSERT INTO "daily_totals" VALUES(20455,'ce1','pilot','atlas','local','exited',1,1,7200.0,1,60.0);
CREATE TABLE decisions (
	id INTEGER NOT NULL,
	digest TEXT NOT NULL,
	gateway TEXT NOT NULL,
	username TEXT NOT NULL,
	at DOUBLE NOT NULL,
	policy TEXT NOT NULL,
	action TEXT NOT NULL,
	subject TEXT NOT NULL,
	reason TEXT NOT NULL,
	scope TEXT NOT NULL,
	"by" TEXT NOT NULL,
	until DOUBLE NOT NULL,
	PRIMARY KEY (id)
);
CREATE TABLE events (
	attempt_id INTEGER NOT NULL,
	at DOUBLE NOT NULL,
	kind TEXT NOT NULL,
	detail TEXT NOT NULL,
	PRIMARY KEY (attempt_id, at, kind)
)
 WITHOUT ROWID

;
INSERT INTO "events" VALUES(3,1767225600.0,'created','');
INSERT INTO "events" VALUES(3,1767225600.1,'submitted','slurm/20260101/105');
INSERT INTO "events" VALUES(3,1767225660.0,'running','n1');
INSERT INTO "events" VALUES(3,1767227460.0,'ended','');
INSERT INTO "events" VALUES(4,1767297600.0,'created','');
INSERT INTO "events" VALUES(4,1767297600.1,'submitted','slurm/20260101/107');
INSERT INTO "events" VALUES(4,1767297660.0,'running','n1');
INSERT INTO "events" VALUES(4,1767304860.0,'ended','');
INSERT INTO "events" VALUES(5,1767225600.0,'created','');
INSERT INTO "events" VALUES(5,1767225600.1,'submitted','slurm/20260101/109');
INSERT INTO "events" VALUES(5,1767225660.0,'running','n1');
INSERT INTO "events" VALUES(5,1767240060.0,'ended','It exited with code 0.');
INSERT INTO "events" VALUES(6,1767225600.0,'created','');
INSERT INTO "events" VALUES(6,1767225600.1,'submitted','slurm/20260101/111');
INSERT INTO "events" VALUES(6,1767225660.0,'running','n1');
INSERT INTO "events" VALUES(6,1767254460.0,'ended','It exited with code 0.');
INSERT INTO "events" VALUES(7,1767225600.0,'created','');
INSERT INTO "events" VALUES(7,1767225600.1,'submitted','slurm/20260101/113');
INSERT INTO "events" VALUES(7,1767225660.0,'running','n1');
INSERT INTO "events" VALUES(7,1767226560.0,'preempted','after 900 s on n1');
INSERT INTO "events" VALUES(7,1767231200.0,'ended','');
INSERT INTO "events" VALUES(8,1767312000.0,'created','');
INSERT INTO "events" VALUES(8,1767312000.1,'submitted','slurm/20260101/115');
INSERT INTO "events" VALUES(8,1767312060.0,'running','n1');
INSERT INTO "events" VALUES(8,1767315660.0,'ended','');
INSERT INTO "events" VALUES(9,1767312000.0,'created','');
INSERT INTO "events" VALUES(9,1767312000.1,'submitted','slurm/20260101/117');
INSERT INTO "events" VALUES(9,1767312060.0,'running','n1');
CREATE TABLE pruned_decisions (
	gateway TEXT NOT NULL,
	policy TEXT NOT NULL,
	action TEXT NOT NULL,
	decisions BIGINT NOT NULL,
	PRIMARY KEY (gateway, policy, action)
);
CREATE TABLE queue_entries (
	gateway TEXT NOT NULL,
	cluster_id BIGINT NOT NULL,
	proc_id BIGINT NOT NULL,
	generation BIGINT NOT NULL,
	ad BLOB NOT NULL,
	PRIMARY KEY (gateway, cluster_id, proc_id)
);
CREATE TABLE scripts (
	attempt_id INTEGER NOT NULL,
	script BLOB NOT NULL,
	PRIMARY KEY (attempt_id)
);
INSERT INTO "scripts" VALUES(3,X'78015356D44FCACCD34F4A2CCEE0020015680384');
INSERT INTO "scripts" VALUES(4,X'78015356D44FCACCD34F4A2CCEE0020015680384');
INSERT INTO "scripts" VALUES(5,X'78015356D44FCACCD34F4A2CCEE0020015680384');
INSERT INTO "scripts" VALUES(6,X'78015356D44FCACCD34F4A2CCEE0020015680384');
INSERT INTO "scripts" VALUES(7,X'78015356D44FCACCD34F4A2CCEE0020015680384');
INSERT INTO "scripts" VALUES(8,X'78015356D44FCACCD34F4A2CCEE0020015680384');
INSERT INTO "scripts" VALUES(9,X'78015356D44FCACCD34F4A2CCEE0020015680384');
CREATE TABLE services (
	gateway TEXT NOT NULL,
	current_at DOUBLE NOT NULL,
	PRIMARY KEY (gateway)
);
CREATE TABLE slurm_calls (
	gateway TEXT NOT NULL,
	username TEXT NOT NULL,
	operation TEXT NOT NULL,
	calls DOUBLE NOT NULL,
	errors DOUBLE NOT NULL,
	seconds DOUBLE NOT NULL,
	last_success_at DOUBLE NOT NULL,
	PRIMARY KEY (gateway, username, operation)
);
CREATE TABLE sources (
	gateway TEXT NOT NULL,
	name TEXT NOT NULL,
	position TEXT NOT NULL,
	fault TEXT NOT NULL,
	checked_at DOUBLE NOT NULL,
	PRIMARY KEY (gateway, name)
);
INSERT INTO "sources" VALUES('ce1','schedd''s queue','{}','',1.7982804269387550354e+09);
INSERT INTO "sources" VALUES('ce1','schedd''s history','{"file": "4e980afca39fd8f98a04beb734e5dfd4426bcbaec9af2c537a77b67167beb215", "offset": 531, "copied": 0}','',1.7982804269387550354e+09);
INSERT INTO "sources" VALUES('ce1','ledger of pilot','{"identity": "ddbfe0f4e447c68c3dc68e9d0d2b457c", "cursors": {"decisions": [0, 0], "events": [36, "1767312060.0"]}, "calls": {}, "stamp": null}','',1.7982804269387550354e+09);
CREATE TABLE totals (
	gateway TEXT NOT NULL,
	vo TEXT NOT NULL,
	cluster TEXT NOT NULL,
	outcome TEXT NOT NULL,
	attempts BIGINT NOT NULL,
	succeeded BIGINT NOT NULL,
	core_seconds DOUBLE NOT NULL,
	PRIMARY KEY (gateway, vo, cluster, outcome)
);
INSERT INTO "totals" VALUES('ce1','cms','local','exited',5,3,54000.0);
INSERT INTO "totals" VALUES('ce1','cms','local','preempted',1,0,30600.0);
INSERT INTO "totals" VALUES('ce1','cms','local','time_limit',1,0,57600.0);
INSERT INTO "totals" VALUES('ce1','atlas','local','exited',1,1,7200.0);
CREATE INDEX attempts_by_ce_job_id ON attempts (ce_job_id);
CREATE INDEX attempts_by_condor_id ON attempts (condor_id);
CREATE INDEX attempts_by_creation ON attempts (created_at);
CREATE INDEX attempts_by_end ON attempts (ended_at);
CREATE INDEX attempts_by_node ON attempts (node, created_at);
CREATE INDEX attempts_by_slurm_id ON attempts (slurm_id);
CREATE UNIQUE INDEX attempts_by_tag ON attempts (tag, gateway, username);
CREATE INDEX attempts_by_user ON attempts (username, created_at);
CREATE INDEX live_attempts ON attempts (state, created_at) WHERE outcome IS NULL;
CREATE INDEX condor_jobs_by_arrival ON condor_jobs (queued_at);
CREATE INDEX condor_jobs_by_completion ON condor_jobs (completed_at);
CREATE UNIQUE INDEX condor_jobs_by_id ON condor_jobs (condor_id, gateway, queued_at);
CREATE INDEX condor_jobs_by_slurm_id ON condor_jobs (slurm_id);
CREATE INDEX condor_jobs_by_source ON condor_jobs (routed_from);
CREATE INDEX queued_condor_jobs ON condor_jobs (gateway, condor_id) WHERE place = 'queue';
CREATE UNIQUE INDEX decisions_by_digest ON decisions (digest);
CREATE INDEX decisions_by_policy ON decisions (policy, at);
CREATE INDEX decisions_by_time ON decisions (at);
COMMIT;
